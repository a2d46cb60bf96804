"""Times the training of a transformer in PyTorch: bare, under cuvet, and under compute-sanitizer's memcheck.

The arguments choose among the modes eager, graph and compiled. The GPU must be otherwise idle.
"""

import importlib.util
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from harness import CUVET, has_gpu

PROGRAM = [sys.executable, str(Path(__file__).with_name("transformer.py"))]
MODES = ["graph", "eager", "compiled"]
# With memory checks.
MOST_SLOWDOWN = {"graph": 1.10, "eager": 1.6}
MOST_EXTRA_START_S, MOST_MEMORY = 1.5, 1.05


def measure(tool: list[str], mode: str, steps: int = 100) -> dict[str, float]:
    started = time.time()
    done = subprocess.run([*tool, *PROGRAM, mode, str(steps)], capture_output=True, text=True)
    assert done.returncode == 0 and "unseen-pool" not in done.stderr, done.stdout + done.stderr
    figures: dict[str, float] = json.loads(next(line for line in done.stdout.splitlines() if line.startswith("{")))
    return {**figures, "start_s": figures["ready"] - started}


def main() -> int:
    tools = {
        f"cuvet --checks {checks}": [str(CUVET), "--device", "gpu", "--checks", checks] for checks in ("memory", "all")
    }
    if shutil.which("compute-sanitizer"):
        tools["compute-sanitizer"] = ["compute-sanitizer"]
    is_too_slow = False
    for mode in sys.argv[1:] or MODES:
        # These fill the caches of files and of compiled kernels.
        for tool in [[], tools["cuvet --checks memory"], tools["cuvet --checks all"]][: 3 if mode == "compiled" else 1]:
            measure(tool, mode, 1)
        bare = measure([], mode)
        print(
            f"{mode}: {bare['step_ms']:.2f} ms a step, {bare['start_s']:.1f} s to start, {bare['device_mib']:.0f} MiB"
        )
        for name, tool in tools.items():
            figures = measure(tool, mode, 5 if name == "compute-sanitizer" else 100)
            step, memory = (figures[key] / bare[key] for key in ("step_ms", "device_mib"))
            start = figures["start_s"] - bare["start_s"]
            print(f"  {name:24}step {step:6.2f} x   start {start:+5.1f} s   device memory {memory:.3f} x", flush=True)
            if name == "cuvet --checks memory" and mode in MOST_SLOWDOWN:
                is_too_slow |= step > MOST_SLOWDOWN[mode] or start > MOST_EXTRA_START_S or memory > MOST_MEMORY
    return int(is_too_slow)


if __name__ == "__main__":
    if has_gpu() and importlib.util.find_spec("torch"):
        sys.exit(main())
    print("skipped: it needs a GPU and PyTorch")
