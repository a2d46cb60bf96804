"""cuFFT and cuSOLVER: exact footprints, agreement with a real GPU, and CuPy. Their mistakes are in calls/dense.cu.

Each recorded.txt holds what the exerciser's `outcomes` printed on an H200 with CUDA 13.0, without cuvet.
"""

import math
import re
import sys

import pytest
from harness import BUILD, PROGRAMS, host_program, run

SOLVER = BUILD / "tests/cusolver_exerciser"


def fft_exerciser():
    return host_program("fft/exerciser.cpp", "-lcufft")


def assert_exact(result, least_calls):
    counts = re.fullmatch(r"(\d+) calls, (\d+) refusals\n", result.stdout)
    assert counts and int(counts[1]) >= least_calls, result.stdout
    assert set(result.kinds) == {"device-buffer-overrun"}
    assert sum(finding["count"] for finding in result.findings) == int(counts[2])


def test_footprints_of_transforms_are_exact(device):
    result = run(fft_exerciser(), "footprints", 1, device=device, options=["--checks", "memory"])
    assert_exact(result, 180)
    assert result.exempted("layout-limit")


def test_footprints_of_solvers_are_exact():
    assert_exact(run(SOLVER, "footprints", options=["--checks", "memory"]), 350)


def outcomes(text):
    """Each line is a function and its `case:outcome` pairs. An outcome is a status and further numbers, between /."""
    lines = [line.split() for line in text.splitlines() if line.startswith("cu")]
    pairs = [(name, *pair.split(":")) for name, *cases in lines for pair in cases]
    return {f"{name} {case}": [float(number) for number in outcome.split("/")] for name, case, outcome in pairs}


def differences(found, recorded):
    assert found.keys() == recorded.keys()
    return {
        case: (found[case], numbers)
        for case, numbers in recorded.items()
        if not all(math.isclose(a, b, rel_tol=2e-3, abs_tol=0.02) for a, b in zip(found[case], numbers, strict=True))
    }


def test_statuses_and_results_of_transforms_are_those_of_a_gpu():
    recorded = outcomes((PROGRAMS / "fft/recorded.txt").read_text())
    assert not differences(outcomes(run(fft_exerciser(), "outcomes", options=["--checks", "none"]).stdout), recorded)


# NVIDIA's library does not check these, and goes on to succeed or to fail elsewhere. The CPU device refuses them.
UNCHECKED_BY_NVIDIA = re.compile(
    r"Xgeev (job|ld|n=-1)|trf computeType|Xgels n=-1|syevjBatched batchSize=-1|sytrf lwork=0"
)
# For these, NVIDIA's `info` is not LAPACK's.
OTHER_INFO = re.compile(r"IRSX|gesvdjBatched batch|Xgesvdr [mn]=|(gesv|gels|potri|sytrf|sygvj|gesvda\w+) zeros")


@pytest.mark.parametrize("checks", ["none", "memory"])
def test_statuses_and_results_of_solvers_are_those_of_a_gpu(checks):
    recorded = outcomes((PROGRAMS / "solver/recorded.txt").read_text())
    result = run(SOLVER, "outcomes", options=["--checks", checks])
    assert set(result.kinds) <= {"invalid-argument"}, result.stderr
    found = outcomes(result.stdout)
    for case, numbers in recorded.items():
        is_valid, names_argument = len(numbers) == 3, numbers[1] < 0 and found[case][1] != 77
        if UNCHECKED_BY_NVIDIA.search(case):
            found[case] = numbers
        elif not is_valid and (OTHER_INFO.search(case) or not (names_argument or case.endswith("zeros"))):
            found[case][1] = numbers[1]
    assert not differences(found, recorded)


@pytest.mark.no_stand_in(reason="it is slow to compile CuPy's kernels with their checks")
def test_cupy_transforms_and_decomposes_as_numpy_does(device):
    result = run(sys.executable, PROGRAMS / "solver/with_cupy.py", device=device, timeout=600)
    result.assert_clean()
    assert result.stdout == "ok\n"
