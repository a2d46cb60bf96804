"""Times Triton kernels on a GPU: bare, under cuvet, and under compute-sanitizer's memcheck."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

from harness import has_gpu, run

COMMAND = [sys.executable, str(Path(__file__).with_name("triton_kernels.py"))]
MOST_SLOWDOWN = 1.4
MOST_FOR_ALL_CHECKS = 6


def parse(output: str) -> dict[str, float]:
    rows = [line.split() for line in output.splitlines() if not line.startswith("=")]
    assert rows and all(row[-1] == "ok" for row in rows), output
    return {name: float(milliseconds) for name, milliseconds, _ in rows}


def under_cuvet(checks: str, names: list[str]) -> dict[str, float]:
    done = run(*COMMAND, device="gpu", options=["--checks", checks], timeout=600)
    assert not done.errors, done.stderr
    # A kernel that ran without checks would look fast.
    assert not [name for name in names for entry in done.unchecked if entry["what"] == f"kernel `{name}`"], done.stderr
    return parse(done.stdout)


def main() -> int:
    bare = parse(subprocess.check_output(COMMAND, text=True))
    checked, fully_checked = (under_cuvet(checks, list(bare)) for checks in ("memory", "all"))
    sanitized: dict[str, float] = {}
    if shutil.which("compute-sanitizer"):
        peer = subprocess.run(["compute-sanitizer", *COMMAND], capture_output=True, text=True)
        sanitized = parse(peer.stdout) if peer.returncode == 0 else {}
    print(f"{'':15}{'bare ms':>12}{'memory x':>12}{'all x':>12}{'sanitizer x':>18}")
    for name, figure in bare.items():
        theirs = f"{sanitized[name] / figure:18.1f}" if sanitized else f"{'-':>18}"
        print(f"{name:15}{figure:12.3f}{checked[name] / figure:12.2f}{fully_checked[name] / figure:12.2f}{theirs}")
    return int(any(checked[name] > MOST_SLOWDOWN * figure for name, figure in bare.items()))


if __name__ == "__main__":
    if has_gpu() and all(importlib.util.find_spec(name) for name in ("torch", "triton")):
        sys.exit(main())
    print("skipped: it needs a GPU, PyTorch and Triton")
