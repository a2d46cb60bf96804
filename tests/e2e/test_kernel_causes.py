"""A kernel's finding names its cause, and the built-in suppressions for Kokkos and llama.cpp hide nothing else."""

import pytest
from harness import DEBUG, build, line_of, run, wording

CAUSES, LIBRARIES = "races/causes.cu", "races/libraries.cu"


def causes(*args, device="cpu"):
    return run(build(CAUSES, flags=[*DEBUG, "-arch=compute_80"]), *args, device=device)


def test_kernels_that_only_look_like_the_mistakes_are_clean(device):
    causes("correct", device=device).assert_clean()


PIPELINES = {
    1: "lower it to __pipeline_wait_prior(1)",
    2: "put __syncthreads() between the wait and the read",
    3: "wait for the copy first",
    4: "between the last read of a stage and the next copy",
}


@pytest.mark.parametrize("copying_warp", [0, 1])
@pytest.mark.parametrize(("form", "advice"), PIPELINES.items())
def test_a_pipeline_is_told_what_it_lacks_whichever_warp_runs_first(form, advice, copying_warp):
    causes("pipeline", form, copying_warp).only("data-race", line_of(CAUSES, "READS-STAGE"), [advice])


@pytest.mark.parametrize(
    ("kernel", "marker", "names"),
    [
        ("arrays_filled_in_loops", "SECOND-LOOP", "`keys` and `weights`"),
        ("arrays_wide_then_narrow", "NARROW", "`sums` and `keys`"),
        ("arrays_both_cleared", "CLEARED", "`keys` and `weights`"),
    ],
)
def test_dynamic_arrays_that_overwrite_each_other_are_one(kernel, marker, names, device):
    done = causes(kernel, device=device)
    finding = done.only("overlapping-buffers", line_of(CAUSES, marker), [names])
    assert finding["severity"] == "warning"


def test_dynamic_arrays_of_two_element_sizes_are_named_as_the_cause(device):
    done = causes("arrays_of_two_sizes", device=device)
    # On a GPU the warning comes at the launch, before the race is known.
    assert done.kinds == (["data-race"] if device == "cpu" else ["overlapping-buffers", "data-race"])
    assert all("begin at the same address" in finding["help"] for finding in done.findings)


@pytest.mark.parametrize(
    ("kernel", "declared", "launched"), [("cub_sum", 128, 64), ("cub_sum", 128, 1024), ("cub_scan", 64, 128)]
)
def test_a_cub_block_of_another_size_is_named(kernel, declared, launched, device):
    done = causes(kernel, launched, device=device)
    assert done.findings and (device != "cpu" or len(done.findings) == 1), done.stderr
    for finding in done.findings:
        assert f"for a block of {declared} threads, but is launched with {launched}" in wording(finding), done.stderr


def test_an_exhausted_heap_is_a_warning_if_the_kernel_tests_for_null(device):
    finding = causes("heap", 1, 0, device=device).only("api-error", line_of(CAUSES, "TAKES"), ["MallocHeapSize"])
    assert finding["severity"] == "warning"


def test_an_exhausted_heap_explains_a_later_kernels_null_pointer_but_not_a_null_argument(device):
    done = causes("heap", 0, 1, device=device)
    loaded, argument = done.errors
    assert loaded["location"]["line"] == line_of(CAUSES, "USES")
    assert "MallocHeapSize" in loaded["help"] and "MallocHeapSize" not in argument["help"]


def test_a_value_from_a_lane_outside_the_mask_is_undefined():
    causes("sum_of_first_lanes").only("uninitialized-read", line_of(CAUSES, "SHUFFLES"), ["lane 20", "not in the mask"])


SUPPRESSIONS = {
    "kokkos": ("kokkos-idle-lanes", "data-race"),
    "scan": ("kokkos-scan-carry", "data-race"),
    "llama": ("llama-split-barrier", "barrier-divergence"),
}


@pytest.mark.parametrize("flags", [DEBUG, []], ids=["lines", "no-lines"])
@pytest.mark.parametrize("library", SUPPRESSIONS)
def test_a_built_in_suppression_is_counted_and_needs_its_names_and_its_reason(library, flags):
    program = build(LIBRARIES, flags=flags)
    exemption, kind = SUPPRESSIONS[library]
    done = run(program, library, "library")
    done.assert_clean()
    assert done.exempted(exemption) == 1
    run(program, library, "library", options=["--strict"]).only(kind)
    run(program, library, "near-miss").only(kind)
    run(program, library, "own").only(kind)


@pytest.mark.parametrize(("library", "marker"), [("kokkos", "FUNCTOR"), ("scan", "SCANS"), ("llama", "READS-TILE")])
def test_a_built_in_suppression_hides_no_other_race_of_its_kernel(library, marker):
    finding = run(build(LIBRARIES, flags=DEBUG), library, "other-mistake").only("data-race")
    assert line_of(LIBRARIES, marker) in {
        part["location"]["line"] for part in [finding, *finding["notes"]] if part.get("location")
    }


@pytest.mark.parametrize(
    ("policy", "advice"),
    [("range", "in no order"), ("team", "team_barrier() between"), ("teams", "does not order teams")],
)
def test_a_race_in_kokkos_gets_help_in_its_terms(policy, advice):
    finding = run(build(LIBRARIES, flags=DEBUG), "kokkos", policy).only("data-race", mentions=[advice])
    assert "__syncthreads" not in finding["help"]
