"""On a GPU every launch is seen, however the driver was found, and a kernel without checks is blamed for faults."""

import functools
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import DEBUG, LIBRARIES, ROOT, STAND_IN, TOOLKIT, build, environment_for, host_program, line_of, run

C_FLAGS = ["-g", f"-I{TOOLKIT}/include", "-ldl"]
# The stand-in needs PTX to run. cuvet does not use PTX that is older than the machine code that would run.
OLDER_PTX = ["-gencode=arch=compute_75,code=[sm_75,compute_75]", "-gencode=arch=compute_80,code=sm_80"]
MACHINE_CODE = "launches/machine_code.cu"
PATCHED = "launches/patched.cu"
USES_LIBRARY = "launches/uses_library.cpp"


def machine_code(gpu):
    return build(MACHINE_CODE, flags=["-g", *(OLDER_PTX if gpu is STAND_IN else ["-arch=native"])])


def mock_library(soname):
    flags = [*C_FLAGS, "-shared", "-fPIC", f"-Wl,-soname,{soname}"]
    return build("launches/library.c", flags=flags, compiler="gcc", output=soname)


def uses_library():
    library = mock_library("libcudnn.so.9")
    return build(USES_LIBRARY, flags=["-g", "-Xlinker", library, f"-Xlinker=-rpath={library.parent}"])


def run_patched(*args, option="--machine-code", env=None):
    """On the stand-in, with one library that stands in for both the driver and the Sanitizer API."""
    patches = ["-include", ROOT / "src/gpu/launch/patch/patches.cu", f"-I{ROOT}/src", "--expt-relaxed-constexpr"]
    program = build(PATCHED, flags=["-g", "-std=c++20", *patches, *OLDER_PTX])
    flags = [*C_FLAGS, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-Wl,--no-as-needed,-rpath={LIBRARIES}"]
    flags += [f"-L{LIBRARIES}", "-lcuvet-cpu"]
    library = build("launches/sanitizer.c", flags=flags, compiler="gcc", output="libcuda.so.1")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("libcuda.so.1", "libsanitizer-public.so"):
            Path(folder, name).symlink_to(library)
        path = f"{folder}:{environment_for(STAND_IN)['LD_LIBRARY_PATH']}"
        return run(program, *args, device="gpu", options=[option], env={"LD_LIBRARY_PATH": path, **(env or {})})


def launches(result):
    """Those with checks, and those without."""
    return result.report["checked"]["launches"], result.report["unchecked_launches"]


@pytest.mark.parametrize("way", ["dlsym", "cuGetProcAddress", "enumerate"])
def test_driver_that_is_found_by_name_is_checked(device, way):
    program = build("launches/by_name.c", flags=C_FLAGS, compiler="gcc")
    correct = run(program, way, 16, device=device, options=["--fail-on", "unchecked"])
    correct.assert_clean()
    assert (correct.stdout, launches(correct)) == ("7\n", (1, 0))
    faulty = run(program, way, 17, device=device)
    faulty.only("kernel-out-of-bounds", line_of("launches/by_name.c", "// LAUNCH"), ["`fill`", "`d_values`"])


def test_dlsym_keeps_its_callers_scope(device):
    flags = [*C_FLAGS, "-DLIBRARY", "-shared", "-fPIC", "-fno-builtin"]
    library = build("launches/scope.c", flags=flags, compiler="gcc", output="libscope.so")
    result = run(build("launches/scope.c", flags=C_FLAGS, compiler="gcc"), library, device=device)
    assert (result.status, result.stdout) == (0, "next\n5 5 1 1\n")


@pytest.mark.parametrize(
    ("scenario", "count", "kind", "marker", "words"),
    [
        (
            "among_others",
            101,
            "kernel-out-of-bounds",
            "AMONG",
            ["kernel `store` accesses", "argument 1 is `d_values`", "--machine-code=store"],
        ),
        ("misaligned", 2, "kernel-misaligned-access", "MISALIGNED", ["`load_wide`", "4 bytes into `d_values`"]),
        ("assertion", 2, "device-assert", "INSIST", ["`insist`", "`values[threadIdx.x] < limit`"]),
        ("second_stream", 2, "kernel-out-of-bounds", "SECOND", ["kernel `store` accesses"]),
        ("graph", 6, "kernel-out-of-bounds", "GRAPH", ["a kernel of a graph", "`clear`, `store`"]),
        ("never_waits", 1, "kernel-out-of-bounds", "NEVER", ["`store`"]),
        ("other_context", 1, "kernel-out-of-bounds", "OTHER", ["`store`"]),
        ("past_end", 1, "kernel-out-of-bounds", "PAST", ["`store` writes outside `d_values`", "8 bytes"]),
        ("loaded", 1, "kernel-out-of-bounds", "LOADED", ["`through_table` writes outside `d_values`"]),
        ("reset", 1, "kernel-out-of-bounds", "RESET", ["`store` writes outside `d_values`"]),
        ("late", 10, "kernel-out-of-bounds", "LATE", ["`store` writes outside `d_values`", "4 bytes"]),
    ],
)
def test_kernel_without_ptx_is_blamed_at_its_launch(gpu, scenario, count, kind, marker, words):
    correct = run(machine_code(gpu), scenario, device=gpu)
    correct.assert_clean()
    assert launches(correct) == (0, count)
    assert {entry["id"] for entry in correct.unchecked} == {"unchecked-kernel"}
    faulty = run(machine_code(gpu), scenario, "bad", device=gpu)
    assert faulty.only(kind, line_of(MACHINE_CODE, f"// {marker}"), words)["severity"] == "error"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("scenario", "count", "kind", "marker", "words"),
    [
        ("among_others", 101, "kernel-out-of-bounds", "AMONG", ["kernel `store` writes address", "of block 0"]),
        ("misaligned", 2, "kernel-misaligned-access", "MISALIGNED", ["reads 8 bytes at offset 4 of", "`d_values`"]),
        ("assertion", 2, "device-assert", "INSIST", ["`insist`", "`values[threadIdx.x] < limit`"]),
        ("graph", 6, "kernel-out-of-bounds", "GRAPH", ["kernel `store` writes address"]),
        ("past_end", 1, "kernel-out-of-bounds", "PAST", ["writes just past the end", "2 threads", "thread 254"]),
        ("between", 1, "kernel-out-of-bounds", "BETWEEN", ["writes 4 bytes before the start", "`d_second`"]),
        ("recursion", 1, "kernel-out-of-bounds", "RECURSE", ["`recurse` writes just past the end"]),
        ("read_freed", 1, "use-after-free", "FREED", ["`load_wide` reads", "`d_gone`"]),
        ("graph_freed", 2, "use-after-free", "REPLAY", ["`clear` writes", "`d_gone`"]),
        ("shared", 1, "kernel-out-of-bounds", "SHARED", ["writes just past the end", "1020 bytes of shared memory"]),
        ("generic", 1, "kernel-out-of-bounds", "GENERIC", ["thread 255", "1020 bytes of shared memory"]),
        ("stack", 1, "kernel-out-of-bounds", "STACK", ["`on_stack` writes", "past the end", "256 bytes of local"]),
        ("two_shapes", 3, "kernel-out-of-bounds", "SHAPES", ["`store` writes just past the end", "thread 255"]),
        ("loaded", 1, "kernel-out-of-bounds", "LOADED", ["writes just past the end", "`d_values`"]),
        ("device_heap", 1, "kernel-out-of-bounds", "HEAP", ["writes just past the end", "`d_values`"]),
    ],
)
def test_machine_code_is_checked_on_request(scenario, count, kind, marker, words):
    program = machine_code("gpu")
    correct = run(program, scenario, device="gpu", options=["--machine-code"])
    correct.assert_clean()
    assert "unchecked-kernel" not in {entry["id"] for entry in correct.unchecked}
    assert launches(correct) == (count, 0)
    faulty = run(program, scenario, "bad", device="gpu", options=["--machine-code"])
    assert faulty.only(kind, line_of(MACHINE_CODE, f"// {marker}"), words)["severity"] == "error"


@pytest.mark.gpu
def test_pattern_chooses_the_machine_code_to_check():
    result = run(machine_code("gpu"), "among_others", device="gpu", options=["--machine-code=store"])
    assert launches(result) == (1, 100)
    assert [entry["what"] for entry in result.unchecked if entry["id"] == "unchecked-kernel"] == ["kernel `clear`"]


@pytest.mark.stand_in
@pytest.mark.parametrize(
    ("scenario", "kind", "words"),
    [
        ("past_end", "kernel-out-of-bounds", ["`store` writes just past the end", "`d_values`", "thread 62"]),
        ("wild", "kernel-out-of-bounds", ["`store` writes address", "in no allocation"]),
        ("freed", "use-after-free", ["`store` writes", "`d_gone`"]),
        ("before", "kernel-out-of-bounds", ["`look` reads 4 bytes before the start", "`d_values`"]),
        ("misaligned", "kernel-misaligned-access", ["`look` reads 4 bytes at offset 6"]),
        ("shared", "kernel-out-of-bounds", ["`stage` writes", "256 bytes of shared memory", "thread 63"]),
    ],
)
def test_patches_report_as_an_instrumented_kernel_does(scenario, kind, words):
    correct = run_patched(scenario)
    correct.assert_clean()
    assert launches(correct) == (1, 0) and [entry["id"] for entry in correct.unchecked] == ["machine-code"]
    assert run_patched(scenario, "bad").only(kind, line_of(PATCHED, "// LAUNCH"), words)["severity"] == "error"


@pytest.mark.stand_in
@pytest.mark.parametrize(
    ("option", "env", "why"),
    [("--machine-code=other", {}, "PTX"), ("--machine-code", {"UNSUPPORTED_GPU": "1"}, "NOT_SUPPORTED")],
)
def test_machine_code_that_is_not_patched_stays_listed(option, env, why):
    result = run_patched("past_end", option=option, env=env)
    (entry,) = result.unchecked
    assert (entry["id"], entry["what"], launches(result)) == ("unchecked-kernel", "kernel `store`", (0, 1))
    assert why in entry["why"]


@pytest.mark.stand_in
@pytest.mark.parametrize("has_ptx", [True, False])
def test_launches_on_every_gpu_are_followed(has_ptx):
    program = build(MACHINE_CODE, flags=DEBUG) if has_ptx else machine_code(STAND_IN)
    correct = run(program, "second_gpu", device=STAND_IN, options=["--device-count", 2])
    correct.assert_clean()
    assert launches(correct) == ((2, 0) if has_ptx else (0, 2))
    faulty = run(program, "second_gpu", "bad", device=STAND_IN, options=["--device-count", 2])
    faulty.only("kernel-out-of-bounds", mentions=["`store` writes", "`d_second`"])


def test_checked_kernel_that_ends_the_context_leaves_the_unchecked_ones_blameless(gpu):
    program = build(MACHINE_CODE, flags=DEBUG)
    result = run(program, "assertion", "bad", device=gpu, options=["--kernel-name-exclude", "clear"])
    result.only("device-assert", line_of(MACHINE_CODE, "// ASSERT"))


@pytest.mark.parametrize(
    ("scenario", "kind", "marker", "words"),
    [
        ("unwritten", "uninitialized-read", "UNWRITTEN", ["`d_later`"]),
        ("order", "missing-synchronization", "UNORDERED", ["`d_later`"]),
        ("fault", "kernel-out-of-bounds", "FAR", ["`fill`", "illegal address"]),
        ("overrun", "kernel-out-of-bounds", "FILL", ["`fill` writes outside `d_filled`"]),
    ],
)
def test_library_is_recorded_and_not_judged_and_the_program_stays_checked(gpu, scenario, kind, marker, words):
    correct = run(uses_library(), scenario, device=gpu)
    correct.assert_clean()
    assert [entry["what"] for entry in correct.unchecked] == ["calls of cuDNN"]
    assert launches(correct) == (0, 1)
    run(uses_library(), scenario, "bad", device=gpu).only(kind, line_of(USES_LIBRARY, f"// {marker}"), words)


@pytest.mark.parametrize("how", ["kernel", "fill", "table", "routine"])
def test_undescribed_routine_weakens_only_what_it_is_given(gpu, how):
    source = "launches/undescribed.cpp"
    library = mock_library("libcusparse.so.12" if how == "routine" else "libcudnn.so.9")
    program = host_program(source, str(library))
    run_with = functools.partial(run, program, how, device=gpu, env={"LD_PRELOAD": str(library)})
    correct = run_with()
    correct.assert_clean()
    assert ("calls of `cusparseSpMMOp`" if how == "routine" else "calls of cuDNN") in [
        e["what"] for e in correct.unchecked
    ]
    run_with("unwritten").only("uninitialized-read", line_of(source, "// UNWRITTEN"), ["`d_other`"])
    run_with("early").only("missing-synchronization", line_of(source, "// EARLY"), ["`pinned`"])


@pytest.mark.gpu
def test_stripped_program_is_checked_at_the_driver(tmp_path):
    stripped = tmp_path / "stripped"
    subprocess.run(["strip", "-o", stripped, build(MACHINE_CODE, flags=DEBUG)], check=True)
    correct = run(stripped, "among_others", device="gpu")
    correct.assert_clean()
    assert launches(correct) == (101, 0)
    run(stripped, "past_end", "bad", device="gpu").only("kernel-out-of-bounds", mentions=["`store`"])
