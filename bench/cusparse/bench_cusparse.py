"""Repeated SpMV and SpMM with all checks: on the CPU device beside Eigen alone, and on a GPU beside a bare run."""

import subprocess
from pathlib import Path

from harness import BUILD, has_gpu, host_program, run

SOURCE = str(Path(__file__).resolve().with_name("products.cpp"))
FLAGS = ["-O2", "-lcusparse"]
PRODUCTS = ("spmv", "spmm")


def parse(output: str) -> dict[str, float]:
    return {name: float(seconds) for name, seconds in map(str.split, output.splitlines())}


def under_cuvet(program: Path, device: str, *args: str) -> dict[str, float]:
    result = run(program, *args, device=device)
    result.assert_clean()
    assert not result.exempted("unread-indices"), result.stderr
    return parse(result.stdout)


def show(name: str, checked: float, bare: float) -> None:
    print(f"{name:28}{checked * 1e3:9.3f} ms{bare * 1e3:9.3f} ms{checked / bare:8.2f}")


def main() -> None:
    print(f"{'':28}{'cuvet':>12}{'bare':>12}{'ratio':>8}")
    if Path("/usr/include/eigen3").exists() and (BUILD / "lib/cuvet/libcuvet-cpu.so").exists():
        flags = [*FLAGS, "-DNDEBUG", "-DWITH_EIGEN", "-I/usr/include/eigen3"]
        times = under_cuvet(host_program(SOURCE, *flags), "cpu", "1000", "4")
        for name in PRODUCTS:
            show(f"CPU device, {name}, 1000^2", times[name], times[f"eigen-{name}"])
    if not has_gpu():
        return
    program = host_program(SOURCE, *FLAGS)
    for side in ("1000", "3000"):
        bare = parse(subprocess.check_output([program, side, "50"], text=True))
        checked = under_cuvet(program, "gpu", side, "50")
        for name in PRODUCTS:
            show(f"GPU, {name}, {side}^2", checked[name], bare[name])


if __name__ == "__main__":
    main()
