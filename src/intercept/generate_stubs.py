"""Writes a weak stub for every function of the checked libraries; an entry point written by hand overrides its stub.

The functions are those of api/functions.def, and any that the toolkit's headers declare besides. A stub only loads the
address of its row of facts and jumps to one routine, so no prototype is needed.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "api"))
import tables

PER_THREAD = "-DCUDA_API_PER_THREAD_DEFAULT_STREAM"
# The settings under which a header declares further names.
VARIANTS = {"cuda_runtime_api.h": [PER_THREAD], "cuda.h": [PER_THREAD, "-D__CUDA_API_VERSION_INTERNAL"]}
NO_ROW = 0xFFFF
RETURNS_STATUS, TAKES_TABLE = 1 << 24, 1 << 32
UNDECLARED = RETURNS_STATUS | TAKES_TABLE
SPARE_STUBS = 512


def declared_in(compiler: str, header: Path, flags: list[str], library: tables.Library) -> dict[str, int]:
    """The library's functions that a header declares, with the flags of each."""
    command = [compiler, "-E", "-P", "-w", "-xc", f"-I{header.parent}", *flags, str(header)]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    text = re.sub(r"^#.*", "", text, flags=re.MULTILINE)
    replaced = 1
    while replaced:
        text, replaced = re.subn(r"\{[^{}]*\}", ";", text)
    found = {}
    for statement in text.split(";"):
        match = re.search(rf"\b({library.prefix}[A-Z]\w*)\s*\((?!\s*\*)", statement)
        words = set(re.findall(r"\w+", statement[: match.start()])) if match else set()
        if match and words and not words & {"typedef", "static"}:
            takes_table = re.search(r"\*\s*(const\s*)?(\*|\w+\s*\[)", statement[match.end() :]) is not None
            found[match[1]] = RETURNS_STATUS * (library.status_type in words) | TAKES_TABLE * takes_table
    return found


def declared_functions(compiler: str, include: Path, library: tables.Library) -> dict[str, int]:
    found: dict[str, int] = {}
    for header in library.headers:
        for flags in [[], *([flag] for flag in VARIANTS.get(header, []))]:
            if (include / header).exists():
                found |= declared_in(compiler, include / header, flags, library)
    return found


def stub_facts(compiler: str, include: Path) -> dict[str, int]:
    """For each symbol, the last four members of stub.cpp's StubRow as one word."""
    libraries, rows = tables.read_libraries(), tables.read_functions()
    facts: dict[str, int] = {}
    for number, library in enumerate(libraries):
        if not library.headers:
            continue
        declared = declared_functions(compiler, include, library)
        places = dict.fromkeys(declared, NO_ROW)
        for place, row in enumerate(rows):
            if row.library == library.id:
                places |= {row.symbol + suffix: place for suffix in row.suffixes}
        facts |= {name: place | number << 16 | declared.get(name, UNDECLARED) for name, place in places.items()}
    return facts


def assembly(lines: list[str]) -> str:
    return "__asm__(" + "\n        ".join(f'"{line}\\n"' for line in lines) + ");\n"


def stub(name: str, flags: int) -> str:
    lines = [
        f".pushsection .rodata; .Lname_{name}: .byte {', '.join(map(str, name.encode()))}, 0; .popsection",
        f".pushsection .data; .balign 8; .Lrow_{name}: .quad .Lname_{name}, 0, {flags}; .popsection",
        f".pushsection .text; .weak {name}; .type {name}, @function",
        f'{name}: " CUVET_STUB_BODY(".Lrow_{name}") "; .size {name}, . - {name}; .popsection',
    ]
    return assembly(lines)


def spare_stubs() -> str:
    """For functions that are first heard of at run time: a table of stub.cpp's SpareStub, which ends with zeros."""
    lines = [".pushsection .data; .balign 8; .globl cuvet_spare_stubs; .hidden cuvet_spare_stubs; cuvet_spare_stubs:"]
    for number in range(SPARE_STUBS):
        lines += [
            f".Lspare_row_{number}: .quad 0, 0, 0, .Lspare_{number}",
            f'.pushsection .text; .Lspare_{number}: " CUVET_STUB_BODY(".Lspare_row_{number}") "; .popsection',
        ]
    return assembly([*lines, ".quad 0, 0, 0, 0; .popsection"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", required=True)
    parser.add_argument("--include", required=True, type=Path)
    parser.add_argument("--output", required=True, type=Path)
    options = parser.parse_args()

    facts = stub_facts(options.compiler, options.include)
    stubs = [stub(name, flags) for name, flags in sorted(facts.items())]
    options.output.write_text('#include "arch/stub.h"\n' + "".join(stubs) + spare_stubs())


if __name__ == "__main__":
    main()
