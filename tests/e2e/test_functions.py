"""The table of functions agrees with the headers, the libraries and the manual. As a script, prints the counts."""

import functools
import re
import subprocess
import sys
from collections import Counter

import pytest
from harness import BUILD, DEBUG, LIBRARIES, ROOT, build, line_of, run
from wheels import own_include

sys.path.insert(0, str(ROOT / "src/intercept"))
import generate_stubs

CHECKED_LIBRARIES = [library for library in generate_stubs.tables.read_libraries() if library.headers]
ROWS = {
    row.symbol + suffix: row
    for row in generate_stubs.tables.read_functions()
    for suffix in row.suffixes
    if row.library in {library.id for library in CHECKED_LIBRARIES}
}
INCLUDE = own_include()
INCLUDE_12 = BUILD / "cuda-12/targets/x86_64-linux/include"
BLAS_ROUTINES = set((BUILD / "src/blas/symbols.txt").read_text().split())
ROUTINES = BLAS_ROUTINES | set((BUILD / "src/solver/symbols.txt").read_text().split())


@functools.cache
def exported_by(library):
    """Each function with its kind of symbol. A stub is weak."""
    table = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARIES / library], text=True)
    symbols = {name: kind for _, kind, name in map(str.split, table.splitlines())}
    return {name: kind for name, kind in symbols.items() if re.match("cu(?!vet_)|nccl|__cuda", name)}


@pytest.mark.parametrize("include", [INCLUDE, INCLUDE_12], ids=["cuda-13", "cuda-12"])
@pytest.mark.parametrize("library", CHECKED_LIBRARIES, ids=lambda library: library.stem)
def test_every_function_of_the_headers_has_a_row_of_its_library(library, include):
    if not include.exists():
        pytest.skip("`make` fetches CUDA 12")
    if not (include / library.headers[0]).exists():
        pytest.skip("this toolkit lacks the library")
    declared = generate_stubs.declared_functions("cc", BUILD / include, library).keys() - ROUTINES
    assert len(declared) > 20
    if library.partial:
        declared &= ROWS.keys()
    assert sorted(name for name in declared if name not in ROWS or ROWS[name].library != library.id) == []


def test_a_row_is_checked_exactly_if_it_has_an_entry_point():
    expected = {name: "T" if row.handling == "kChecked" else "W" for name, row in ROWS.items()}
    without_row = {
        name: "W"
        for library in CHECKED_LIBRARIES
        if library.partial
        for name in generate_stubs.declared_functions("cc", BUILD / INCLUDE, library)
    }
    assert exported_by("libcuvet.so") == without_row | expected | dict.fromkeys(ROUTINES, "T")


@pytest.mark.parametrize("library", ["libcuvet-cpu.so", "libcuvet-blas.so", "libcuvet-fft.so", "libcuvet-sparse.so"])
def test_the_cpu_device_has_no_function_without_a_row(library):
    assert {re.sub(r"_cuda1[12]$", "", name) for name in exported_by(library)} - ROWS.keys() - ROUTINES == set()


def test_the_cpu_device_has_every_per_thread_form():
    assert {name for name, row in ROWS.items() if name != row.symbol} <= exported_by("libcuvet-cpu.so").keys()


def test_a_newer_toolkits_function_gets_a_stub_with_no_row(tmp_path):
    """However much its name looks like those of harmless functions."""
    (tmp_path / "cuda_runtime_api.h").write_text(
        "cudaError_t cudaLibraryWriteGlobal(void); int cudaGetDeviceAll(void);"
    )
    (tmp_path / "cuda.h").write_text("CUresult cuCtxFill(void); CUresult cuModuleGetAll(void); CUresult cuInit(int);")
    facts = generate_stubs.stub_facts("cc", tmp_path)
    without_row = {name for name, word in facts.items() if word & 0xFFFF == generate_stubs.NO_ROW}
    assert without_row == {"cudaLibraryWriteGlobal", "cudaGetDeviceAll", "cuCtxFill", "cuModuleGetAll"}


def counts_table():
    """Of the libraries whose functions all have rows."""
    titles = {
        "kRuntime": "runtime",
        "kDriver": "driver",
        "kCublas": "cuBLAS",
        "kCublasLt": "cuBLASLt",
        "kCurand": "cuRAND",
    }
    lines = []
    for library in (library for library in CHECKED_LIBRARIES if not library.partial):
        counts = Counter(row.handling for name, row in ROWS.items() if row.library == library.id and name == row.symbol)
        checked = counts["kChecked"] + len(BLAS_ROUTINES) * (library.id == "kCublas")
        harmless = counts["kHarmless"] + counts["kHostOnly"] + counts["kInternal"]
        lines.append(f"| {titles.get(library.id, library.stem)} | {checked} | {harmless} | {counts['kUnsupported']} |")
    return "\n".join(lines)


def test_the_manual_has_the_counts():
    assert counts_table() in (ROOT / "docs/functions.md").read_text()


def test_the_manual_names_every_unsupported_function_of_the_runtimes_header():
    manual = set(re.findall(r"`(\w+)`", (ROOT / "docs/functions.md").read_text()))
    declared = generate_stubs.declared_functions("cc", BUILD / INCLUDE, CHECKED_LIBRARIES[0])
    assert {ROWS[name].symbol for name in declared if ROWS[name].handling == "kUnsupported"} - manual == set()


def versions_program():
    return build("functions/versions.cpp", flags=[*DEBUG, "-cudart", "none", "-lcuda"])


@pytest.mark.parametrize("how", ["context", "per-thread", "elapsed-time"])
def test_every_version_of_a_wait_orders_work(how):
    result = run(versions_program(), how)
    result.assert_clean()
    assert (result.stdout, result.unchecked) == ("42\n", [])


def test_without_a_wait_the_read_is_reported():
    run(versions_program(), "not-at-all").only("missing-synchronization", line_of("functions/versions.cpp", "// FAULT"))


if __name__ == "__main__":
    print(counts_table())
