"""Order through flags, launch attributes and device streams, and the near misses of the exemptions on order."""

import pytest
from harness import DEBUG, STAND_IN, build, line_of, run

FLAGS, CHILDREN = "host/flags.cu", "host/children.cu"
MISSING = "missing-synchronization"
# scenario: marker, words, the exemption that its correct twin needs
ON_BOTH_DEVICES = {
    "download_after_device_flag": ("DOWNLOAD-AFTER-FLAG", [], "kernel-signals-host"),
    "other_graph_edited": ("OTHER-GRAPH", [], None),
    "hand_made_graph": ("HAND-MADE", ["a copy may still be writing"], None),
    "updated_graph": ("UPDATED", ["`other_pinned`"], None),
    "after_system_call": ("AFTER-SYSTEM-CALL", [], "system-buffer"),
    "synchronous_flag": ("SYNCHRONOUS-FLAG", [], None),
    "synchronous_pointer": ("SYNCHRONOUS-POINTER", [], None),
    "batch_source_reused": ("BATCH-REUSED", [], None),
    "batch_source_not_ready": ("BATCH-CALL", ["`cudaMemcpyBatchAsync` reads"], None),
    "registered_heap": ("REGISTERED-HEAP", ["`host`"], None),
    "registered_small_malloc": ("SMALL-REGISTERED", [], None),
    "registered_small_calloc": ("SMALL-REGISTERED", [], None),
    "registered_vector": ("SMALL-REGISTERED", [], None),
    "managed_result": ("MANAGED-RESULT", ["kernel `fill`"], None),
    "handler_with_full_mask": ("AFTER-HANDLER", [], "signal-handler-access"),
    "flag_not_read": ("FLAG-NOT-READ", ["kernel `publish`"], "kernel-signals-host"),
    "flag_on_device": ("FLAG-ON-DEVICE", [], "kernel-signals-host"),
    "volatile_input": ("VOLATILE-INPUT", ["kernel `scale`"], None),
    "counter_is_no_flag": ("COUNTER", [], "kernel-signals-host"),
    "copy_reads_flag": ("COPY-READS-FLAG", [], "kernels-synchronize"),
    "read_before_wait": ("BEFORE-WAIT", ["cudaGridDependencySynchronize"], None),
    "programmatic_event": ("RELAY", ["kernel `trigger_and_fill`"], None),
    "launch_completion_event": ("RELAY", ["kernel `fill`"], None),
}
ON_THE_CPU = {
    "other_flag": ("CONSUME", ["kernel `publish`"], "kernels-synchronize"),
    "registered_stack": ("REGISTERED-STACK", ["kernel `fill`"], "registered-shared-page"),
}
SCENARIOS = ON_BOTH_DEVICES | ON_THE_CPU


def program():
    return build(FLAGS, flags=[*DEBUG, "-arch=sm_90", "-lcuda"])


def skip_without_sm_90(device):
    if device == "gpu" and run(program(), "volatile_input", "fixed", device=device).findings:
        pytest.skip("the GPU does not run code for sm_90")


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_near_miss_is_reported_and_its_twin_is_not(device, scenario):
    skip_without_sm_90(device)
    marker, words, exemption = SCENARIOS[scenario]
    correct = run(program(), scenario, "fixed", device=device)
    correct.assert_clean()
    if device == "cpu" or scenario in ON_BOTH_DEVICES:
        assert not exemption or correct.exempted(exemption)
        run(program(), scenario, device=device).only(MISSING, line_of(FLAGS, f"// {marker}"), words)


@pytest.mark.parametrize(
    ("scenario", "exemption"),
    [
        ("host_releases_kernel", "kernel-signals-host"),
        ("flag_behind_pointer", "kernel-signals-host"),
        ("flag_behind_pointer", "indirect-host-memory"),
        ("other_thread_waits", "several-host-threads"),
        ("consumer_comes_first", "kernels-synchronize"),
        ("copy_sets_flag", "kernels-synchronize"),
        ("registered_behind_callback", "registered-behind-wait"),
    ],
)
def test_correct_protocol_is_clean_and_counted(scenario, exemption):
    result = run(program(), scenario)
    result.assert_clean()
    assert result.exempted(exemption)


@pytest.mark.parametrize(
    "scenario", ["host_releases_kernel", "flag_behind_pointer", "consumer_comes_first", "copy_sets_flag"]
)
def test_correct_protocol_is_clean_on_a_gpu(gpu, scenario):
    skip_without_sm_90(gpu)
    if gpu is not STAND_IN and scenario == "consumer_comes_first":
        pytest.skip("to load the second kernel waits for the first, which waits for the second")
    run(program(), scenario, device=gpu, options=["--fail-on", "unchecked"]).assert_clean()


def test_strict_reports_what_a_flag_excuses():
    assert MISSING in run(program(), "flag_not_read", "fixed", options=["--strict"]).kinds


@pytest.mark.parametrize(
    ("scenario", "kind"), [("failed_query", "use-after-free"), ("refused_copy", "device-buffer-overrun")]
)
def test_failed_call_waits_only_for_what_it_would_have(device, scenario, kind):
    assert run(program(), scenario, device=device).kinds == [kind, MISSING]
    excused = run(program(), scenario, "fixed", device=device)
    assert excused.kinds == [kind] and excused.exempted("failed-call-waits") == 1


def test_copy_between_devices_orders_their_work_but_not_the_host():
    options = ["--device-count", "2"]
    run(program(), "other_device", options=options).only(MISSING, line_of(FLAGS, "// OTHER-DEVICE"))
    correct = run(program(), "other_device", "fixed", options=options)
    correct.assert_clean()
    assert correct.exempted("copy-between-devices") == 1


@pytest.mark.parametrize("scenario", ["two_missing_waits", "chain_of_missing_waits"])
def test_one_missing_wait_does_not_hide_another(device, scenario):
    assert run(program(), scenario, device=device).kinds == [MISSING, MISSING]


def test_sampled_accesses_count_only_where_other_work_overlaps():
    assert run(program(), "large_launch").exempted("sampled-kernel-accesses") == 1
    assert run(program(), "large_launch", "fixed").exempted("sampled-kernel-accesses") == 0


def test_a_gpu_watches_managed_memory_only_for_the_first_launches_from_a_place(device):
    skip_without_sm_90(device)
    result = run(program(), "managed_loop", device=device)
    result.assert_clean()
    assert result.exempted("gpu-managed-memory") == (0 if device == "cpu" else 6)
    assert not result.exempted("several-host-threads") and not result.exempted("indirect-host-memory")


def test_no_page_is_protected_under_io_uring():
    result = run(program(), "ring_of_requests")
    result.assert_clean()
    if "no ring" in result.stdout:
        pytest.skip("this system does not allow io_uring")
    assert [entry["id"] for entry in result.report["unchecked"]] == ["host-accesses"]


def parents():
    return build(CHILDREN, flags=[*DEBUG, "-rdc=true"])


@pytest.mark.parametrize(
    ("scenario", "marker", "words"),
    [
        ("named_streams", "CONSUME", ["kernel `produce`", "device stream"]),
        ("default_streams", "PRODUCE", ["each thread block"]),
        ("parent_reads", "PARENT-READS", ["cudaStreamTailLaunch"]),
        ("host_reads", "HOST-READS", ["kernel `produce`"]),
    ],
)
def test_unordered_child_is_reported(scenario, marker, words):
    run(parents(), scenario).only(MISSING, line_of(CHILDREN, f"// {marker}"), words)
    run(parents(), scenario, "fixed").assert_clean()


def test_limit_on_children_is_counted():
    result = run(parents(), "many_children")
    result.assert_clean()
    assert result.exempted("child-launch-limit") == 1
