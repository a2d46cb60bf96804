"""Times kernels on a GPU: bare, under cuvet, and under compute-sanitizer's tools."""

import importlib.util
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import CUVET, DEBUG, PROGRAMS, build, has_gpu, run

HERE = Path(__file__).resolve().parent
KERNELS = HERE.parent / "kernels"
FLAGS = [*DEBUG, "-O2", "-std=c++20"]
CHECKS = ("memory", "all")
TOOLS = ("memcheck", "racecheck", "initcheck")

Figures = dict[str, float]


def parse(output: str) -> Figures:
    rows = [line.split() for line in output.splitlines() if not line.startswith("=")]
    assert rows and all(row[-1] == "ok" for row in rows), output
    return {name: float(best) for name, best, _, _ in rows}


def under_cuvet(program: Path, checks: str, *args: str) -> Figures:
    done = run(program, *args, device="gpu", options=["--checks", checks], timeout=600)
    done.assert_clean()
    assert not [entry for entry in done.unchecked_but_for_races if "kernel" in entry["what"]], done.stderr
    return parse(done.stdout)


def under_sanitizer(program: Path, tool: str, *args: str) -> Figures:
    if not shutil.which("compute-sanitizer"):
        return {}
    done = subprocess.run(["compute-sanitizer", "--tool", tool, program, *args], capture_output=True, text=True)
    return parse(done.stdout) if done.returncode == 0 else {}


def compare(program: Path, args: list[str], sanitizer_args: list[str]) -> dict[str, list[float]]:
    """Prints a row for each figure, and returns the ratios of each column that has them."""
    bare = parse(subprocess.check_output([program, *args], text=True))
    columns = {checks: under_cuvet(program, checks, *args) for checks in CHECKS}
    columns |= {tool: under_sanitizer(program, tool, *sanitizer_args) for tool in TOOLS}
    for name, figure in bare.items():
        cells = (f"{column[name] / figure:12.2f}" if column else f"{'-':>12}" for column in columns.values())
        print(f"{name:15}{figure:12.3f}{''.join(cells)}", flush=True)
    return {title: [column[name] / bare[name] for name in bare] for title, column in columns.items() if column}


def ask_gpu(fields: str) -> str:
    return subprocess.check_output(
        ["nvidia-smi", "-i", "0", f"--query-gpu={fields}", "--format=csv,noheader"], text=True
    ).strip()


def programs() -> tuple[Path, Path]:
    flags = [*FLAGS, "-arch=sm_" + ask_gpu("compute_cap").replace(".", "")]  # -arch=native would embed no PTX
    sources = [KERNELS / name for name in ("cuda_device.cu", "main.cpp", "workloads.cpp")]
    with ThreadPoolExecutor() as pool:
        kernels = pool.submit(build, *sources, flags=flags, output="kernels-gpu")
        extras = pool.submit(build, HERE / "extras.cu", flags=flags)
    return kernels.result(), extras.result()


def time_tiny_launch() -> None:
    """A kernel without PTX, which cuvet only follows with a marker. The target is 1.5 times the bare time."""
    program = build(HERE / "tiny_launch.cu", flags=["-g", "-O2", "-arch=native"])
    (bare,) = parse(subprocess.check_output([program, "20"], text=True)).values()
    print(f"\ntiny launch without PTX: {bare:.2f} us bare", end="")
    for checks in ("memory", "all"):
        done = run(program, "20", device="gpu", options=["--checks", checks])
        done.assert_clean()
        (checked,) = parse(done.stdout).values()
        print(f", {checked / bare:.2f} x with --checks {checks}", end="")
    if shutil.which("compute-sanitizer"):
        (sanitized,) = parse(subprocess.check_output(["compute-sanitizer", program, "2"], text=True)).values()
        print(f", {sanitized / bare:.1f} x under compute-sanitizer", end="")
    print()


def time_machine_code() -> None:
    """The kernels again, without PTX. The target is 1.5 times compute-sanitizer's time, and the aim 0.3."""
    if not shutil.which("compute-sanitizer"):
        return
    sources = [KERNELS / name for name in ("cuda_device.cu", "main.cpp", "workloads.cpp")]
    program = build(*sources, flags=["-g", "-O2", "-std=c++20", "-arch=native"], output="kernels-machine-code")
    args = ["--size", "gpu", "--seconds", "0.001"]
    bare = parse(subprocess.check_output([program, *args], text=True))
    sanitized = parse(subprocess.check_output(["compute-sanitizer", program, *args], text=True))
    done = run(program, *args, device="gpu", options=["--checks", "memory", "--machine-code"], timeout=600)
    done.assert_clean()
    assert done.report["unchecked_launches"] == 0, done.stderr
    patched = parse(done.stdout)
    print(f"\n{'--machine-code':15}{'bare ms':>12}{'cuvet x':>12}{'/ sanitizer':>18}")
    for name, figure in bare.items():
        print(f"{name:15}{figure:12.3f}{patched[name] / figure:12.1f}{patched[name] / sanitized[name]:18.2f}")
    print(f"{'geometric mean':39}{statistics.geometric_mean(patched[name] / sanitized[name] for name in bare):18.2f}")


def time_pytorch() -> None:
    """The whole run of a training script so short that it is mostly start-up. The first run of each fills caches."""
    library = build("kernels/scale_library.cu", flags=[*DEBUG, "-shared", "-Xcompiler=-fPIC"], output="libscale.so")
    command: list[str | Path] = [sys.executable, PROGRAMS / "kernels/train.py", library]

    def seconds(words: list[str | Path]) -> float:
        start = time.perf_counter()
        subprocess.run(words, check=True, capture_output=True)
        return time.perf_counter() - start

    bare, checked = zip(*((seconds(command), seconds([CUVET, *command])) for _ in range(3)), strict=True)
    print(f"\nPyTorch training script: {min(bare):.1f} s bare, {min(checked):.1f} s under cuvet")


def main() -> None:
    kernels, extras = programs()
    print(ask_gpu("name,driver_version"))
    print(f"{'':15}{'bare ms':>12}" + "".join(f"{title + ' x':>12}" for title in (*CHECKS, *TOOLS)))
    ratios = compare(kernels, ["--size", "gpu", "--seconds", "0.05"], ["--size", "gpu", "--seconds", "0.001"])
    print(f"{'geometric mean':27}" + "".join(f"{statistics.geometric_mean(each):12.2f}" for each in ratios.values()))
    print("The targets for all checks are a mean of 2.2, and 6 for any kernel and for thrust-sort.\n")
    compare(extras, ["6"], ["2"])
    time_tiny_launch()
    time_machine_code()
    if importlib.util.find_spec("torch"):
        time_pytorch()


if __name__ == "__main__":
    if has_gpu():
        main()
    else:
        print("skipped: there is no GPU")
