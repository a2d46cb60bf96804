"""Measures the CPU device's fixed costs: start-up, an empty launch, a large plain kernel and peak memory."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness import CUVET, DEBUG, build

HERE = Path(__file__).resolve().parent
KIB_PER_GIB = 1 << 20


@dataclass
class Measurement:
    seconds: float
    peak_kib: int
    printed: list[float]


def measure(cache: str, checks: str, program: Path, *args: str) -> Measurement:
    command = [str(CUVET), "--device", "cpu", "--checks", checks, str(program), *args]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as report:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=output, stderr=report, env={**os.environ, "CUVET_CACHE": cache})
        _, child.returncode, usage = os.wait4(child.pid, 0)  # the usage covers the launcher's own child
        seconds = time.perf_counter() - start
        output.seek(0)
        report.seek(0)
        assert child.returncode == 0, f"{command}\n{report.read()}"
        return Measurement(seconds, usage.ru_maxrss, [float(line) for line in output])


def row(title: str, *values: float) -> None:
    print(f"{title:52}" + "".join(f"{value:10.3f}" for value in values), flush=True)


def start_to_exit(checks: str, program: Path, *args: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (measure(cache, checks, program, *args).seconds for _ in range(4))
    return [first, min(later)]


def main() -> None:
    costs, sort = (build(HERE / name, flags=[*DEBUG, "-O2"]) for name in ("costs.cu", "sort.cu"))
    with tempfile.TemporaryDirectory() as cache:
        for checks in ("memory", "all"):
            print(f"CPU device, --checks {checks}")
            row("small program, s: first run, cached", *start_to_exit(checks, costs, "small"))
            row("thrust::sort program, s: first run, cached", *start_to_exit(checks, sort))
            row("empty launch, µs: in a row, waited for", *measure(cache, checks, costs, "launches").printed)
            device, plain = measure(cache, checks, costs, "matrix", "4096", "65536").printed
            row("4096 x 65536 matrix, s: device, plain C++, ratio", device, plain, device / plain)
            row(
                "peak memory / 1 GiB of device memory", measure(cache, checks, costs, "gibibyte").peak_kib / KIB_PER_GIB
            )
            print()


if __name__ == "__main__":
    main()
