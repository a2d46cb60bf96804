"""cuSPARSE: mistakes and their twins, exact footprints, and agreement with a real GPU.

recorded/ holds what exerciser.cpp printed on an H100 or an H200 with cuSPARSE 12.6.3. To record anew, run it there
without cuvet.
"""

import math
import re
import sys

import pytest
from harness import PROGRAMS, host_program, line_of, run

SOURCE = "cusparse/mistakes.cpp"
FLAGS = ["-std=c++20", "-w", "-lcusparse"]
INVALID, OVERRUN, UNSET = "invalid-argument", "device-buffer-overrun", "uninitialized-read"
MISMATCH = "element-type-mismatch"

# The kind, the marker of the line if that is not the scenario's name, and the words.
MISTAKES = {
    "one-based-indices": (INVALID, "SPMV", ["column index 3 in `columns[2]`", "from 0 to 2", "`x`", "count from 1"]),
    "one-based-matrix": (INVALID, "SPMV", ["`starts[3]` is 4", "CUSPARSE_INDEX_BASE_ONE"]),
    "zero-based-matrix": (INVALID, "SPMV", ["`starts[0]` is 0", "CUSPARSE_INDEX_BASE_ZERO"]),
    "counts-for-offsets": (INVALID, "SPMV", ["`starts[2]` is 1, after 2", "running sum"]),
    "last-offset-unset": (INVALID, "SPMV", ["`starts[3]` is 0", "rows + 1 offsets", "to 3"]),
    "nnz-too-small": (INVALID, "SPMV", ["3 entries", "`nnz` is 4"]),
    "large-index": (INVALID, "SPMV", ["index 20000 in `columns[12345]`"]),
    "large-falling": (INVALID, "SPMV", ["`starts[777]` is 5, after 776"]),
    "large-start": (INVALID, "SPMV", ["`starts[0]` is 1"]),
    "large-end": (INVALID, "SPMV", ["`starts[20000]` is 19999"]),
    "changed-indices": (INVALID, "SPMV", ["index -3 in `columns[7]`"]),
    "wide-offsets": (INVALID, "SPMV", ["`wide_starts` holds 64-bit integers", "CUSPARSE_INDEX_64I"]),
    "wide-columns": (MISMATCH, "SPMV", ["`wide_columns`", "CUSPARSE_INDEX_64I"]),
    "unwritten-indices": (UNSET, "SPMV", ["`columns`"]),
    "unwritten-element": (UNSET, "SPMV", ["`x`"]),
    "added-to-unset": (UNSET, "SPMV", ["`y`", "beta of 0"]),
    "in-place": ("overlapping-buffers", "SPMV", ["`vecY` over `vecX`"]),
    "double-beta": (MISMATCH, "SPMV", ["`beta` as float", "double"]),
    "double-values": (MISMATCH, "SPMV", ["`csrValues` as float", "`wide` holds double"]),
    "host-vector": ("wrong-memory-space", "SPMV", ["`vecY`", "cusparseCreateDnVec"]),
    "small-buffer": (OVERRUN, "SPMV", ["cusparseSpMV_bufferSize gives", "ask again"]),
    "destroyed-matrix": ("use-after-free", "SPMV", ["sparse matrix descriptor", "cusparseDestroySpMat"]),
    "other-stream": ("missing-synchronization", "", ["`x`", "cusparseSpMV"]),
    "mismatched-sizes": (INVALID, "", ["`vecX`", "5", "4"]),
    "narrow-size": ("host-buffer-overrun", "", ["`nnz`", "8 bytes"]),
    "row-major": (OVERRUN, "", ["`b`", "CUSPARSE_ORDER_ROW", "span 14 elements"]),
    "gather-past-end": (INVALID, "", ["index 4 in `chosen[1]`", "`all`"]),
    "unsorted-rows": (INVALID, "", ["`rows[2]` is 1, after 2", "cusparseXcoosortByRow"]),
    "unsorted-entries": (INVALID, "SPMV", ["`rows[2]` is 1, after 2"]),
    "transposed-offsets": (OVERRUN, "", ["columns + 1 = 6 offsets", "room for 3"]),
    "freed-analysis": ("use-after-free", "SOLVE", ["cusparseSpSV_analysis", "`spsvDescr` keeps its data"]),
    "shared-analysis": ("overlapping-buffers", "SOLVE", ["overwritten here", "a buffer of its own"]),
    "no-analysis": (INVALID, "SOLVE", ["analysis"]),
    "product-without-room": (OVERRUN, "", ["4 elements", "room for 3", "cusparseCsrSetPointers"]),
    "short-diagonal": (OVERRUN, "", ["`lower`", "m = 4 elements"]),
    "pivot-on-host": ("wrong-memory-space", "", ["`position`", "cusparseSetPointerMode"]),
}


@pytest.fixture(scope="module")
def mistakes():
    return host_program(SOURCE, *FLAGS)


@pytest.fixture(scope="module")
def exerciser():
    return host_program("cusparse/exerciser.cpp", *FLAGS)


@pytest.mark.parametrize("scenario", MISTAKES)
def test_mistake_is_reported_at_its_line(mistakes, scenario, device):
    kind, marker, words = MISTAKES[scenario]
    run(mistakes, scenario, device=device).only(kind, line_of(SOURCE, f"// {marker or scenario}"), words)


def test_finding_shows_where_the_descriptor_was_filled(mistakes, device):
    finding = run(mistakes, "one-based-indices", device=device).only(INVALID)
    lines = {note["message"]: (note.get("location") or {}).get("line") for note in finding["notes"]}
    assert lines["`csrColInd` was described here, by cusparseCreateCsr"] == line_of(SOURCE, "// DESCRIBED")


def test_correct_twins_are_clean(mistakes, device):
    result = run(mistakes, "all", "fixed", device=device)
    result.assert_clean()
    assert {*MISTAKES, "concurrent-and-captured"} == set(re.findall(r"ran (\S+)", result.stdout))
    assert result.exempted("indexed-elements") and result.exempted("unread-indices")


def test_footprints_are_exact(exerciser):
    """With NaN around what is touched, the recorded results show that no more is."""
    result = run(exerciser, "footprints", options=["--checks", "memory"])
    counts = re.fullmatch(r"(\d+) refusals\n", result.stdout)
    assert counts and int(counts[1]) > 700, result.stdout
    assert set(result.kinds) - {"api-error"} == {OVERRUN}


def recorded(part):
    return (PROGRAMS / f"cusparse/recorded/{part}.txt").read_text()


def outcomes(text):
    """Each line is a use, and its `status/digest` for each seed."""
    lines = map(str.split, text.splitlines())
    return {(name, seed): pair.split("/") for name, *pairs in lines for seed, pair in enumerate(pairs)}


def test_results_are_those_of_a_gpu(exerciser, device):
    result = run(exerciser, "results", device=device)
    assert not result.errors and set(result.kinds) <= {"api-error"}, result.stderr
    found, expected = outcomes(result.stdout), outcomes(recorded("results"))
    assert found.keys() == expected.keys()
    assert not {
        key: (found[key], expected[key])
        for key, (status, digest) in expected.items()
        if found[key][0] != status or not math.isclose(float(found[key][1]), float(digest), rel_tol=1e-4, abs_tol=1e-3)
    }


@pytest.mark.parametrize("part", ["corners", "types"])
def test_statuses_are_those_of_a_gpu(exerciser, part, device):
    result = run(exerciser, part, device=device, options=["--checks", "memory"])
    assert result.stdout.splitlines() == recorded(part).splitlines()
    assert set(result.kinds) <= {INVALID, "api-error"}, result.stderr
    # NVIDIA's library lets the triangular solvers start on some types that it then refuses, and those calls are listed.
    listed = [entry["what"] for entry in result.unchecked if entry["id"] == "unknown-operands"]
    assert not [what for what in listed if device == "cpu" or not ("SpSV" in what or "SpSM" in what)]


def test_cupy_computes_with_sparse_matrices():
    pytest.importorskip("cupy")
    result = run(sys.executable, PROGRAMS / "cusparse/cupy_sparse.py")
    result.assert_clean()
    assert result.stdout.endswith("ok\n")
