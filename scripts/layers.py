"""The layers of src/, and the check that each file includes only from below. docs/architecture.md describes them."""

import re
import sys
from pathlib import Path

# Lowest first. A folder includes from itself and from earlier layers, but not from the others of its own layer.
# A subfolder that is not named here belongs to its parent.
LAYERS = [
    ["arch"],
    ["base", "api"],
    ["report"],
    ["host", "ptx"],
    ["analysis"],
    ["instrument"],
    ["device"],
    ["check/operands"],
    ["blas"],
    ["solver", "fft", "sparse"],
    ["check/state"],
    ["check/explain"],
    ["check/order"],
    ["check/calls"],
    ["check/kernels"],
    ["check/host"],
    ["gpu/rewrite", "cpu/program"],
    ["gpu/launch", "cpu/state"],
    ["cpu/memory"],
    ["cpu/sanitize"],
    ["cpu/builtins"],
    ["cpu/sched"],
    ["cpu/jit", "cpu/runtime"],
    ["cpu/libs"],
    ["intercept"],
]
# The CPU device is checked and does not check, and neither back end knows the other.
NEVER = {"cpu": ("check/", "gpu/"), "gpu": ("cpu/",)}
ALLOWED_ANYWAY = {"cpu/libs": {"check/operands"}}
# Programs of their own, which include just these.
APART = {"cli": {"arch", "base", "report", "ptx", "api"}, "fortran": {"blas"}}
MOST_FILES = 32
# What ties code to one processor, and so belongs in arch/. `asm` may still give a symbol its name, or hold directives.
MACHINE_SPECIFIC = {
    "inline assembly": r"""\b(?:asm|__asm__)\s*(?:volatile|__volatile__|goto|\(\s*R"|\(\s*"[a-z]+[ ;])""",
    "an x86 intrinsic": r"\b_mm\d*_\w+|\b__m\d{2,3}[di]?\b|\w+intrin\.h|__builtin_(?:ia32|cpu)_\w+|\btarget_clones\b",
    "a register": r"[%{](?:[re](?:[a-d]x|[sd]i|[sbi]p)|[xyz]mm\d+)\b|\bREG_(?:R[A-Z]{2}|R\d+|EFL|ERR)\b|\bgregs\b",
    "an x86 name": r"(?i)x86|amd64|(?<![a-z])(?:avx|sse\d|f16c|mxcsr)",
}


def allowed_includes() -> dict[str, set[str]]:
    allowed = {folder: {folder, *others} for folder, others in APART.items()}
    below: set[str] = set()
    for layer in LAYERS:
        for folder in layer:
            never = NEVER.get(folder.split("/")[0], ())
            allowed[folder] = {folder, *(other for other in below if not other.startswith(never))}
            allowed[folder] |= ALLOWED_ANYWAY.get(folder, set())
        below |= set(layer)
    return allowed


def machine_specific_faults(source_root: Path) -> list[str]:
    """Device code is not searched: its assembly is PTX."""
    faults = []
    for path in sorted(source_root.rglob("*")):
        name = path.relative_to(source_root)
        if name.parts[0] == "arch" or path.suffix not in (".h", ".cpp", ".c", ".def", ".py", ".txt"):
            continue
        text = path.read_text()
        for what, pattern in MACHINE_SPECIFIC.items():
            if found := re.search(pattern, text):
                line = text.count("\n", 0, found.start()) + 1
                faults.append(f"src/{name}:{line} has {what} ({found[0]}), which belongs in src/arch")
    return faults


def layering_faults(source_root: Path) -> list[str]:
    allowed = allowed_includes()

    def layer_of(name: Path) -> str | None:
        return next((str(parent) for parent in name.parents if str(parent) in allowed), None)

    faults = machine_specific_faults(source_root)
    for path in sorted(source_root.rglob("*")):
        name = path.relative_to(source_root)
        if path.is_dir() and (count := sum(child.is_file() for child in path.iterdir())) > MOST_FILES:
            faults.append(f"src/{name} has {count} files: split it by subject")
        if path.suffix not in (".h", ".cpp", ".cu"):
            continue
        if not (own := layer_of(name)):
            faults.append(f"src/{name} has no place in scripts/layers.py")
            continue
        for included in re.findall(r'^#include ["<](?:\.\./)*([\w./]+)', path.read_text(), re.MULTILINE):
            if (other := layer_of(Path(included))) and other not in allowed[own]:
                faults.append(f"src/{name} includes {included}, which is not below it")
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(layering_faults(Path(__file__).resolve().parents[1] / "src")) or 0)
