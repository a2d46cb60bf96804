"""Times the training of a transformer in PyTorch: bare, under cuvet, and under compute-sanitizer's memcheck.

The programs of one mode stay alive side by side and take turns, so a drift of the machine's speed meets all alike.
The GPU must be otherwise idle, and the files of PyTorch in the page cache.
"""

import argparse
import importlib.util
import shutil
import subprocess
import sys
import time
from pathlib import Path

from harness import CUVET, has_gpu

PROGRAM = [sys.executable, str(Path(__file__).with_name("transformer.py"))]
TOOLS = {
    "bare": [],
    "memory": [str(CUVET), "--device", "gpu", "--checks", "memory"],
    "default": [str(CUVET), "--device", "gpu"],
    "sanitizer": ["compute-sanitizer"],
}
ROUNDS, STEPS = 3, 15
# With memory checks.
MOST_SLOWDOWN = {"graph": 1.10, "eager": 1.6}
MOST_EXTRA_START_S, MOST_MEMORY = 1.5, 1.05


class Training:
    def __init__(self, tool: str, mode: str) -> None:
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            [*TOOLS[tool], *PROGRAM, mode], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.start_s = self.device_mib = 0.0
        self.step_ms = float("inf")

    def read_figure(self) -> float:
        assert self.process.stdout
        return float(next(line for line in self.process.stdout if not line.startswith("=")))

    def wait_until_warm(self) -> None:
        self.device_mib = self.read_figure()
        self.start_s = time.perf_counter() - self.started

    def time_steps(self, count: int) -> None:
        print(count, file=self.process.stdin, flush=True)
        self.step_ms = min(self.step_ms, self.read_figure())


def compare_starts(mode: str, runs: dict[str, Training]) -> bool:
    """Each was started when the one before was warm. Returns whether cuvet is within its limits."""
    bare, is_within, used_before = runs["bare"], True, 0.0
    for tool, run in runs.items():
        extra_s, memory = run.start_s - bare.start_s, (run.device_mib - used_before) / bare.device_mib
        print(
            f"{mode:10}{tool:10} start {run.start_s:5.1f} s ({extra_s:+.1f})   device memory {memory:.3f} x", flush=True
        )
        used_before = run.device_mib
        if tool == "memory" and mode in MOST_SLOWDOWN:
            is_within = extra_s <= MOST_EXTRA_START_S and memory <= MOST_MEMORY
    return is_within


def compare_steps(mode: str, runs: dict[str, Training]) -> bool:
    for turn in range(ROUNDS):
        for tool, run in runs.items():
            if tool != "sanitizer" or turn == 0:
                run.time_steps(3 if tool == "sanitizer" else STEPS)
    slowdown = {tool: run.step_ms / runs["bare"].step_ms for tool, run in runs.items()}
    for tool, run in runs.items():
        print(f"{mode:10}{tool:10} step {run.step_ms:8.2f} ms {slowdown[tool]:7.2f} x", flush=True)
    return slowdown.get("memory", 0) <= MOST_SLOWDOWN.get(mode, float("inf"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modes", nargs="+", default=["graph", "eager", "compiled"])
    parser.add_argument("--tools", nargs="+", default=["memory", "default", "sanitizer"], choices=list(TOOLS)[1:])
    parser.add_argument("--steps-only", action="store_true", help="start all programs at once, which is quicker")
    options = parser.parse_args()
    tools = ["bare", *(tool for tool in options.tools if shutil.which(TOOLS[tool][0]))]
    early = {(tool, mode): Training(tool, mode) for mode in options.modes for tool in tools if options.steps_only}
    for run in early.values():
        run.wait_until_warm()
    results: list[bool] = []
    finishing: list[Training] = []
    for mode in options.modes:
        runs = {}
        for tool in tools:
            runs[tool] = early.get((tool, mode)) or Training(tool, mode)
            if not early:
                runs[tool].wait_until_warm()
        results += [bool(early) or compare_starts(mode, runs), compare_steps(mode, runs)]
        finishing += runs.values()
        while finishing and (not early or mode == options.modes[-1]):
            process = finishing.pop().process
            process.communicate()
            results.append(process.returncode == 0)
    return int(not all(results))


if __name__ == "__main__":
    if has_gpu() and importlib.util.find_spec("torch"):
        sys.exit(main())
    print("skipped: it needs a GPU and PyTorch")
