"""What the checks in kernels cover of compute capability 9.0 and of arguments, and that they change nothing else."""

import subprocess

import pytest
from harness import DEBUG, STAND_IN, build, line_of, run

HOPPER, UNCHANGED, WGMMA = "kernels/hopper.cu", "kernels/unchanged.cu", "kernels/wgmma.cu"
OUT_OF_BOUNDS = "kernel-out-of-bounds"
MEMORY = ["--checks", "memory"]


def hopper_program(device):
    program = build(HOPPER, flags=[*DEBUG, "-std=c++17", "-arch=compute_90", "-lcuda"])
    if device == "gpu" and device is not STAND_IN and subprocess.run([program]).returncode == 77:
        pytest.skip("needs compute capability 9.0")
    return program


@pytest.mark.parametrize(
    ("scenario", "kind", "marker", "words"),
    [
        ("remote-index", OUT_OF_BOUNDS, "remote", "just past the end of the 256-byte shared array `inbox`"),
        ("remote-rank", OUT_OF_BOUNDS, "remote", "rank 2, but its cluster has 2 blocks"),
        ("barrier", OUT_OF_BOUNDS, "barrier", "16-byte shared array `barriers`"),
        ("clipped-box", OUT_OF_BOUNDS, "tensor", "384-byte allocation"),
        ("oversized-map", OUT_OF_BOUNDS, "tensor", "512-byte allocation"),
        ("box-outside-tensor", OUT_OF_BOUNDS, "tensor", "512-byte allocation"),
        ("replaced-address", OUT_OF_BOUNDS, "tensor", "448-byte allocation"),
        ("freed-tensor", "use-after-free", "tensor", "512-byte allocation"),
        ("short-tile", OUT_OF_BOUNDS, "tensor", "512-byte shared array `tile`"),
    ],
)
def test_clusters_barriers_and_tensor_copies_are_checked(scenario, kind, marker, words, device):
    correct = run(hopper_program(device), scenario, device=device, options=MEMORY)
    correct.assert_clean()
    assert correct.stdout == "ok alive\n" and not correct.unchecked_but_for_races
    faulty = run(hopper_program(device), scenario, "bad", device=device, options=MEMORY)
    faulty.only(kind, line_of(HOPPER, f"// {marker}"), [words])
    assert faulty.stdout.endswith("alive\n")


def test_tensor_map_in_memory_is_listed_and_held_to_its_allocation(gpu):
    correct = run(hopper_program(gpu), "map-in-memory", device=gpu)
    correct.assert_clean()
    assert [(entry["id"], entry["location"]["line"]) for entry in correct.unchecked_but_for_races] == [
        ("unchecked-instruction", line_of(HOPPER, "// tensor"))
    ]
    oversized = run(hopper_program(gpu), "map-in-memory", "bad", device=gpu)
    finding = oversized.only("device-buffer-overrun", line_of(HOPPER, "// encode"), ["576 bytes", "512 bytes"])
    assert finding["severity"] == "warning"


def unchanged_program():
    return build(UNCHANGED, flags=[*DEBUG, "-std=c++17"])


@pytest.mark.parametrize("scenario", ["constant-space", "stack-limit", "argument", "argument-by-pointer"])
def test_program_reads_back_what_it_would_alone(scenario, device):
    result = run(unchanged_program(), scenario, device=device)
    result.assert_clean()
    assert result.stdout == "ok alive\n"


@pytest.mark.parametrize(
    ("scenario", "side"), [("argument", "past the end"), ("argument-by-pointer", "before the start")]
)
def test_index_into_an_argument_is_checked(scenario, side, device):
    result = run(unchanged_program(), scenario, "bad", device=device)
    result.only(OUT_OF_BOUNDS, line_of(UNCHANGED, f"// {scenario}"), [f"{side} of the 16 bytes of argument 2"])


@pytest.mark.gpu
def test_kernel_too_long_for_inline_tests_is_checked():
    program = build("kernels/huge.cu", flags=[*DEBUG, "-std=c++17", "-arch=compute_80"])
    correct = run(program, "chase", device="gpu", options=MEMORY)
    correct.assert_clean()
    assert correct.stdout == "ok alive\n" and not correct.unchecked_but_for_races
    faulty = run(program, "chase", "bad", device="gpu", options=MEMORY)
    faulty.only(OUT_OF_BOUNDS, line_of("kernels/huge.cu", "// load"), ["reads just past the end"])
    assert faulty.stdout.endswith("alive\n")


@pytest.mark.gpu
@pytest.mark.parametrize("scenario", ["fixed", "given", "stride", "transposed", "swizzled"])
def test_matrices_of_wgmma_are_checked(scenario):
    program = build(WGMMA, flags=[*DEBUG, "-std=c++17", "-gencode=arch=compute_90a,code=compute_90a"])
    if subprocess.run([program]).returncode == 77:
        pytest.skip("needs compute capability 9.0")
    correct = run(program, scenario, device="gpu", options=MEMORY)
    correct.assert_clean()
    assert correct.stdout == "ok alive\n" and not correct.unchecked_but_for_races
    faulty = run(program, scenario, "bad", device="gpu", options=MEMORY)
    faulty.only(OUT_OF_BOUNDS, line_of(WGMMA, "// product"), ["past the end", "dynamic shared memory"])
    assert faulty.stdout.endswith("alive\n")


@pytest.mark.parametrize("scenario", ["less-shared", "larger-map"])
def test_later_launch_is_checked_where_the_first_needed_no_test(scenario, device):
    correct = run(hopper_program(device), scenario, device=device, options=MEMORY)
    correct.assert_clean()
    assert correct.stdout == "ok alive\n"
    faulty = run(hopper_program(device), scenario, "bad", device=device, options=MEMORY)
    faulty.only(OUT_OF_BOUNDS, line_of(HOPPER, f"// {scenario}"))
