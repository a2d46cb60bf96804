"""Every way in which a kernel reaches memory is checked, on both devices, and none raises a false alarm."""

import subprocess
import sys

import pytest
from harness import DEBUG, PROGRAMS, build, line_of, run

SOURCE = "kernels/accesses.cu"
BUILDS = {"optimised": DEBUG, "debug-rdc": ("-g", "-G", "-rdc=true")}
OUT_OF_BOUNDS = "kernel-out-of-bounds"

# scenario: the kind, the marker of the line, and words of the report
MISTAKES = {
    "fill": (
        OUT_OF_BOUNDS,
        "fill",
        ["`fill`", "just past the end of the 160-byte", "thread 39 of block 0", "<<<1, 40>>>"],
    ),
    "interior": (OUT_OF_BOUNDS, "fill", ["160-byte"]),
    "interior-far": (OUT_OF_BOUNDS, "fill", ["past the end of the 160-byte"]),
    "null": (OUT_OF_BOUNDS, "fill", ["argument 1", "null"]),
    "host-stack": ("kernel-host-pointer", "fill", ["argument 1"]),
    "repeated": (OUT_OF_BOUNDS, "fill", []),
    "spare-threads": (
        OUT_OF_BOUNDS,
        "spare-threads",
        ["24 threads", "thread 8 of block 1", "last block's spare threads"],
    ),
    "by-value": (OUT_OF_BOUNDS, "by-value", ["160-byte"]),
    "loaded": (OUT_OF_BOUNDS, "loaded", ["160-byte"]),
    "loaded-host": ("kernel-host-pointer", "loaded", ["does not copy what its pointers point at"]),
    "loaded-freed": ("use-after-free", "loaded", ["`gone`", "freed here"]),
    "swapped": (OUT_OF_BOUNDS, "swapped", ["160-byte"]),
    "variable": (OUT_OF_BOUNDS, "variable", ["160-byte variable `tallies`"]),
    "function-static": (OUT_OF_BOUNDS, "function-static", ["4 bytes past the end"]),
    "chosen-shared": (OUT_OF_BOUNDS, "chosen-shared", ["160-byte shared array"]),
    "recursive": (OUT_OF_BOUNDS, "recursive", ["12-byte"]),
    "callee-local": (OUT_OF_BOUNDS, "callee-local", ["local arrays", "`store_at` was called here"]),
    "async-copy": (OUT_OF_BOUNDS, "async-copy", ["160-byte"]),
    "misaligned": ("kernel-misaligned-access", "misaligned", ["multiple of 8"]),
    "heap": (OUT_OF_BOUNDS, "heap", ["20-byte allocation of the device heap", "40 threads"]),
    "heap-freed": ("use-after-free", "heap", ["20-byte"]),
    "twice-freed": ("double-free", "twice-freed", []),
    "endless": (OUT_OF_BOUNDS, "endless", ["12-byte"]),
    "lost-store": (OUT_OF_BOUNDS, "lost-store", []),
    "gives-zero": (OUT_OF_BOUNDS, "gives-zero", []),
    "cooperative": (OUT_OF_BOUNDS, "cooperative", []),
    "virtual": (OUT_OF_BOUNDS, "virtual", []),
    "big-shared": (OUT_OF_BOUNDS, "big-shared", ["60000-byte dynamic shared array `pool`"]),
    "graph": (OUT_OF_BOUNDS, "fill", []),
    "graph-freed": ("use-after-free", "fill", ["`scratch`"]),
    "graph-updated": (OUT_OF_BOUNDS, "fill", []),
    "graph-node": (OUT_OF_BOUNDS, "fill", []),
    "after-reset": (OUT_OF_BOUNDS, "fill", []),
}
ONLY_CORRECT = ["rebased", "offset-first", "shifted", "loaded-shifted"]
# Those whose pointers take another way under -G, where every access is generic and nothing is inlined.
ALSO_IN_DEBUG = {
    "by-value",
    "loaded",
    "swapped",
    "variable",
    "chosen-shared",
    "callee-local",
    "heap",
    "virtual",
    "rebased",
}


def over(scenarios):
    pairs = [(name, kind) for name in scenarios for kind in BUILDS if kind == "optimised" or name in ALSO_IN_DEBUG]
    return pytest.mark.parametrize(("scenario", "kind_of_build"), pairs)


def program(kind_of_build="optimised"):
    return build(SOURCE, flags=[*BUILDS[kind_of_build], "-arch=sm_80"])


@over([*MISTAKES, *ONLY_CORRECT])
def test_correct_kernel_is_checked_and_silent(scenario, kind_of_build, device):
    result = run(program(kind_of_build), scenario, device=device)
    result.assert_clean()
    assert result.stdout == "ok alive\n"
    assert result.report["checked"]["launches"] > 0
    assert not [entry for entry in result.unchecked_but_for_races if "kernel" in entry["what"]]


@over(MISTAKES)
def test_mistake_is_reported_once_and_the_run_goes_on(scenario, kind_of_build, device):
    kind, marker, words = MISTAKES[scenario]
    result = run(program(kind_of_build), scenario, "bad", device=device)
    result.only(kind, line_of(SOURCE, f"// {marker}"), words)
    assert result.stdout.endswith("alive\n") or scenario in ("endless", "lost-store")


@pytest.mark.parametrize("scenario", ["none", "fragment", "rows", "ragged", "predicated"])
def test_special_instructions_have_their_exact_footprints(scenario, device):
    source = "kernels/instructions.cu"
    result = run(build(source, flags=[*DEBUG, "-arch=sm_80"]), scenario, device=device, options=["--checks", "memory"])
    if scenario == "none":
        result.assert_clean()
        assert result.stdout == "ok\n"
    else:
        result.only(OUT_OF_BOUNDS, line_of(source, f"// {scenario}"))


def test_refused_load_gives_zero(device):
    assert run(program(), "gives-zero", "bad", device=device).stdout == "ok alive\n"


def test_kernel_without_lines_is_reported_at_its_launch(device):
    result = run(
        build("kernels/two_units.cu", "kernels/other_unit.cu", flags=["-g", "-rdc=true"]), "bad", device=device
    )
    result.only(OUT_OF_BOUNDS, line_of("kernels/two_units.cu", "LAUNCH"), ["-lineinfo", "`table`"])


def test_units_of_a_device_link_share_their_variables(device):
    result = run(build("kernels/two_units.cu", "kernels/other_unit.cu", flags=["-g", "-rdc=true"]), device=device)
    result.assert_clean()
    assert result.stdout == "ok\n"


@pytest.mark.gpu
def test_kernel_without_ptx_runs_and_is_listed():
    targets = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (75, 80, 90, 100, 120)]
    result = run(build("kernels/two_units.cu", "kernels/other_unit.cu", flags=["-rdc=true", *targets]), device="gpu")
    result.assert_clean()
    assert result.stdout == "ok\n"
    assert any(entry["what"] == "kernel `look_up`" and "no PTX" in entry["why"] for entry in result.unchecked)


def test_memory_allocated_out_of_sight_raises_no_alarm(gpu):
    result = run(build("kernels/unseen_memory.cu", flags=[*DEBUG, "-ldl"]), device=gpu)
    result.assert_clean()
    assert result.stdout == "ok\n"


@pytest.mark.gpu
def test_pytorch_trains_as_usual_and_a_library_in_it_is_checked():
    pytest.importorskip("torch")
    library = build("kernels/scale_library.cu", flags=[*DEBUG, "-shared", "-Xcompiler=-fPIC"], output="libscale.so")
    command = [sys.executable, PROGRAMS / "kernels/train.py", library]
    trained = run(*command, device="gpu")
    assert trained.status == 0 and not trained.errors, trained.stderr
    assert trained.stdout == subprocess.check_output(command, text=True)
    errors = run(*command, "bad", device="gpu").errors
    assert [(error["kind"], error["location"]["line"]) for error in errors] == [
        (OUT_OF_BOUNDS, line_of("kernels/scale_library.cu", "FAULT"))
    ]
