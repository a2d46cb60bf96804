"""Races and divergent barriers on a GPU. The stand-in takes a second or two for each kernel, so it gets a selection."""

import pytest
import test_memory_model as model
import test_races as cpu
from harness import DEBUG, build, line_of, run, wording

SOURCE = "races/on_gpu.cu"

# A flag, a lock or a named barrier might order these, or a tile of the warp has met.
LEFT_TO_THE_CPU = {
    "half_warp_synced",
    "flag_without_acquire",
    "fence_too_narrow",
    "two_locks",
    "wrong_named_barrier",
    "grid_not_synced",
    "total_read_early",
    "flag_without_release",
    "append_rereads",
    "lock_without_fences",
    "last_block_unfenced",
    "flag_before_all_wrote",
    "lock_without_acquire",
    "heap_shared_by_block",
}


def lines_in(finding):
    return {(part.get("location") or {}).get("line") for part in [finding, *finding["notes"]]}


def findings_of(done, name):
    return [each for each in done.findings if f"kernel `{name}`" in each["message"] or f"`{name}<" in each["message"]]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("data-race", "shift_in_place"),
        ("data-race", "overlapping_bytes"),
        ("data-race", "atomic_too_narrow"),
        ("barrier-divergence", "absent_lanes"),
        ("barrier-divergence", "masks_disagree"),
    ],
)
def test_a_mistake_has_the_words_of_the_cpu_device(gpu, kind, name):
    finding = run(cpu.scenarios(), name, device=gpu).only(kind, mentions=cpu.KINDS[kind][name])
    assert line_of(cpu.SOURCE, f"{name}:here") in lines_in(finding)


def test_memory_checks_leave_races_out(gpu):
    run(cpu.scenarios(), "tile_read_early", device=gpu, options=["--checks", "memory"]).assert_clean()


def on_gpu():
    return build(SOURCE, flags=DEBUG)


@pytest.mark.parametrize("name", ["aliased", "in_graph", "too_large_for_the_chip", "before_the_flag", "in_half_a_warp"])
def test_a_race_shows_and_its_twin_is_clean(gpu, name):
    assert line_of(SOURCE, f"{name}:here") in lines_in(run(on_gpu(), name, device=gpu).only("data-race"))
    twin = run(on_gpu(), name, "fixed", device=gpu)
    twin.assert_clean()
    assert twin.stdout == "ok\n"
    assert [entry["id"] for entry in twin.unchecked] == (["gpu-races"] if name == "before_the_flag" else [])


def test_the_records_leave_the_program_its_own_shared_memory(gpu):
    done = run(on_gpu(), "own_size", device=gpu)
    done.only("kernel-out-of-bounds", line_of(SOURCE, "own_size:here"), ["256-byte"])
    assert done.stdout == "ok\n"


def test_stores_of_one_value_are_counted_and_strict_reports_them(gpu):
    done = run(model.program(model.MODEL), "same_value_stores", device=gpu)
    done.assert_clean()
    assert done.exempted("same-value-stores")
    strict = run(model.program(model.MODEL), "same_value_stores", device=gpu, options=["--strict"])
    strict.only("data-race", mentions=["same-value-stores"])


@pytest.mark.gpu
@pytest.mark.parametrize("flags", cpu.BUILDS)
def test_each_textbook_mistake_is_one_error(flags):
    done = run(build(cpu.TEXTBOOK, flags=[*cpu.BUILDS[flags], "-w", "-arch=compute_80"]), "mistakes", device="gpu")
    for name, (kind, _) in cpu.TEXTBOOK_MISTAKES.items():
        if kind == "uninitialized-read" or name in LEFT_TO_THE_CPU:
            continue
        findings = findings_of(done, name)
        assert [(finding["kind"], finding["severity"]) for finding in findings] == [(kind, "error")], name
        assert line_of(cpu.TEXTBOOK, f"{name}:here") in lines_in(findings[0]), name


@pytest.mark.gpu
def test_each_mistake_is_found_or_listed():
    done = run(cpu.scenarios(), "mistakes", device="gpu")
    for kind in ("data-race", "barrier-divergence"):
        for name in cpu.KINDS[kind].keys() - LEFT_TO_THE_CPU:
            findings = findings_of(done, name)
            assert [finding["kind"] for finding in findings] == [kind], name
            assert line_of(cpu.SOURCE, f"{name}:here") in lines_in(findings[0]), wording(findings[0])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("program", "group"),
    [
        (cpu.scenarios, "fixed"),
        (cpu.scenarios, "tempting"),
        (lambda: build(cpu.TEXTBOOK, flags=[*cpu.BUILDS["-O3"], "-w", "-arch=compute_80"]), "fixed"),
        (lambda: model.program(model.MODEL), "fixed"),
        (lambda: model.program(model.BULK), "fixed"),
    ],
    ids=["scenarios", "tempting", "textbook", "model", "bulk"],
)
def test_correct_kernels_are_clean(program, group):
    run(program(), group, device="gpu").assert_clean()


@pytest.mark.gpu
def test_thrust_may_work_in_place_but_not_on_shifted_ranges():
    source = "races/in_place.cu"
    program = build(source, flags=DEBUG)
    run(program, device="gpu").assert_clean()
    run(program, "shifted", device="gpu").only("data-race", line_of(source, "SHIFTED"))
