"""Times the kernels of kernels.h on the CPU device, beside PoCL and Oclgrind. Arguments name the kernels to run."""

import os
import statistics
import subprocess
import sys
from pathlib import Path

from harness import DEBUG, build, run

HERE = Path(__file__).resolve().parent
COMMON = [HERE / "main.cpp", HERE / "workloads.cpp"]
OPTIMISED = ["-O2", "-std=c++20"]
ROUNDS = 2  # the programs take turns, so that a disturbance does not fall on one of them alone

Times = dict[str, float]  # milliseconds, by kernel


def cuda_program() -> Path:
    return build(HERE / "cuda_device.cu", *COMMON, flags=[*DEBUG, *OPTIMISED], output="kernels-cuda")


def opencl_program() -> Path:
    flags = [*OPTIMISED, "-lOpenCL"]
    return build(HERE / "opencl_device.cpp", *COMMON, flags=flags, compiler="g++", output="kernels-opencl")


def parse(output: str) -> Times:
    rows = [line.split() for line in output.splitlines()]
    assert rows and all(row[-1] == "ok" for row in rows), output
    return {name: float(best) for name, best, _, _ in rows}


def on_cuvet(checks: str, *args: str, threads: int = 0) -> Times:
    options = ["--checks", checks, *(["--threads", str(threads)] if threads else [])]
    done = run(cuda_program(), *args, options=options, timeout=600)
    done.assert_clean()
    return parse(done.stdout)


def on_pocl(*args: str) -> Times:
    return parse(subprocess.check_output([str(opencl_program()), *args], text=True))


def on_oclgrind(*args: str) -> Times:
    command = ["oclgrind", "--data-races", "--uninitialized", str(opencl_program()), "--seconds", "0", *args]
    return parse(subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL))


def best(*rounds: Times) -> Times:
    return {name: min(times[name] for times in rounds) for name in rounds[0]}


def ratios(above: Times, below: Times) -> Times:
    return {name: above[name] / below[name] for name in above}


def print_table(columns: dict[str, Times]) -> None:
    print(f"{'':15}" + "".join(f"{title:>15}" for title in columns))
    for name in next(iter(columns.values())):
        print(f"{name:15}" + "".join(f"{times[name]:15.2f}" for times in columns.values()))
    means = [statistics.geometric_mean(times.values()) for times in columns.values()]
    print(f"{'geometric mean':15}" + "".join(f"{mean:15.2f}" for mean in means) + "\n", flush=True)


def compare_with_pocl(names: list[str]) -> None:
    rounds = [(on_pocl(*names), on_cuvet("memory", *names), on_cuvet("all", *names)) for _ in range(ROUNDS)]
    pocl, memory, everything = (best(*times) for times in zip(*rounds, strict=True))
    print(f"CPU device with --checks memory and --checks all, on {len(os.sched_getaffinity(0))} cores")
    times = {"PoCL ms": pocl, "memory ms": memory, "all ms": everything}
    print_table(times | {"memory / PoCL": ratios(memory, pocl), "all / PoCL": ratios(everything, pocl)})


def compare_with_oclgrind(names: list[str]) -> None:
    oclgrind = on_oclgrind("--size", "small", *names)
    cuvet = on_cuvet("all", "--size", "small", *names)
    print("CPU device with --checks all against oclgrind --data-races --uninitialized, at small sizes")
    print_table({"Oclgrind ms": oclgrind, "all ms": cuvet, "speed-up": ratios(oclgrind, cuvet)})


def compare_core_counts() -> None:
    names = ["matmul", "nbody", "mandelbrot"]
    rounds = [[on_cuvet("memory", *names, threads=threads) for threads in (1, 2)] for _ in range(ROUNDS)]
    one, two = (best(*times) for times in zip(*rounds, strict=True))
    print("Compute-bound kernels with --checks memory")
    print_table({"one core ms": one, "two cores ms": two, "speed-up": ratios(one, two)})


if __name__ == "__main__":
    compare_with_pocl(sys.argv[1:])
    compare_with_oclgrind(sys.argv[1:])
    compare_core_counts()
