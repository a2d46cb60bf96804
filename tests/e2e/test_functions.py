"""Every function of the installed headers is checked, harmless or unsupported. As a script, prints the counts."""

import importlib.util
import re
import subprocess
from collections import Counter

import pytest
from harness import BUILD, LIBRARIES, ROOT

HEADERS = ["cuda_runtime_api.h", "cublas_api.h", "cublas.h"]

specification = importlib.util.spec_from_file_location("generate_stubs", ROOT / "src/intercept/generate_stubs.py")
stubs = importlib.util.module_from_spec(specification)
specification.loader.exec_module(stubs)


def declared_in(header):
    include = (
        BUILD / re.search(r"^CUVET_CUDA_INCLUDE:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]
    )
    text = (include / header).read_text()
    everything = stubs.declared_functions("cc", include, header, ["-DCUBLASAPI="] * (header == "cublas_api.h"))
    return [name for name in everything if re.search(rf"\b{name}\s*\(", text) and name[:4] == header[:4]]


def classify(header):
    """A function is checked if libcuvet.so defines it by hand; a stub is a weak symbol."""
    table = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARIES / "libcuvet.so"], text=True)
    symbols = {name: kind for _, kind, name in map(str.split, table.splitlines())}
    sections = stubs.read_sections()

    def list_of(name):
        if symbols.get(name) != "W":
            return "checked" if name in symbols else None
        section = stubs.section_of(name, sections)
        return "harmless" if section == "answers" else section

    return {name: list_of(name) for name in declared_in(header)}


@pytest.mark.parametrize("header", HEADERS)
def test_every_function_is_in_a_list(header):
    lists = classify(header)
    assert len(lists) > 100
    assert [name for name, which in lists.items() if which is None] == []


@pytest.mark.parametrize("header", HEADERS)
def test_the_manual_names_every_unsupported_function(header):
    manual = (ROOT / "docs/functions.md").read_text()
    assert [name for name, which in classify(header).items() if which == "unsupported" and name not in manual] == []


def test_a_new_function_is_in_no_list():
    assert stubs.section_of("cudaMemcpy4D", stubs.read_sections()) is None


if __name__ == "__main__":
    for header in HEADERS:
        lists = classify(header)
        print(header, dict(Counter(lists.values())), *(name for name in lists if lists[name] == "unsupported"))
