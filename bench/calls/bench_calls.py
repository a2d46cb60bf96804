"""Times checked calls beside unchecked ones: the bare program on a GPU, and --checks none on the CPU device."""

import subprocess
from pathlib import Path

from harness import CUVET, DEBUG, build, has_gpu


def figures(*command: str | Path) -> dict[str, float]:
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return {name: float(value) for name, value in (line.split("\t") for line in output.splitlines())}


def main() -> None:
    program = build(Path(__file__).resolve().with_name("calls.cu"), flags=[*DEBUG, "-O2", "-lcublas"])
    device = "gpu" if has_gpu() else "cpu"
    unchecked = [] if device == "gpu" else [str(CUVET), "--device", device, "--checks", "none"]
    before = figures(*unchecked, program, device)
    after = figures(CUVET, "--device", device, program, device)
    print(f"{f'microseconds on the {device}':<42}{'unchecked':>12}{'checked':>12}{'ratio':>8}")
    for name, time in before.items():
        print(f"{name:<42}{time:>12.2f}{after[name]:>12.2f}{after[name] / time:>8.2f}")


if __name__ == "__main__":
    main()
