"""cuFFT and cuSOLVER, checked: on the CPU device beside Eigen and OpenBLAS, and on a GPU beside the bare time."""

import subprocess
from pathlib import Path

from harness import build, has_gpu, run

SOURCE = Path(__file__).resolve().with_name("dense.cpp")
FLAGS = ["-g", "-O2", "-lcufft", "-lcusolver"]
HOST_FLAGS = ["-DWITH_HOST", "-I/usr/include/eigen3", "-Xcompiler", "-fcx-limited-range", "-lopenblas"]


def times_in(text: str) -> dict[str, float]:
    return {name: float(seconds) for name, seconds in map(str.split, text.splitlines())}


def checked_times(program: Path, sizes: list[str], device: str) -> dict[str, float]:
    result = run(program, *sizes, device=device)
    result.assert_clean()
    return times_in(result.stdout)


def print_row(what: str, checked: float, bare: float, target: float) -> None:
    print(f"{what:44} {checked * 1e3:8.2f} ms {bare * 1e3:8.2f} ms {checked / bare:6.2f} {target:7.2f}")


def main() -> None:
    print(f"{'':44} {'cuvet':>11} {'without':>11} {'ratio':>6} {'target':>7}")
    times = checked_times(build(SOURCE, flags=[*FLAGS, *HOST_FLAGS]), ["4096", "256", "1500"], "cpu")
    print_row("CPU device, 256 Z2Z transforms of 4,096", times["fft"], times["host-fft"], 1.2)
    print_row("CPU device, Dgetrf, n = 1,500", times["getrf"], times["host-getrf"], 1.2)
    if not has_gpu():
        return
    program, sizes = build(SOURCE, flags=FLAGS), ["4096", "32768", "4096"]
    bare = times_in(subprocess.check_output([program, *sizes], text=True))
    times = checked_times(program, sizes, "gpu")
    print_row("GPU, 32,768 Z2Z transforms of 4,096", times["fft"], bare["fft"], 1.02)
    print_row("GPU, Dgetrf, n = 4,096", times["getrf"], bare["getrf"], 1.02)


if __name__ == "__main__":
    main()
