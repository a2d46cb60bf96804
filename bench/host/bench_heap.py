"""What following the heap costs: loops of malloc and free, under cuvet beside the bare program."""

import subprocess
from pathlib import Path

from harness import build, run

ROUNDS = 3


def read_times(output: str) -> dict[str, float]:
    return {name: float(time) for name, time in (line.split(": ") for line in output.splitlines())}


def main() -> None:
    program = build(Path(__file__).resolve().with_name("heap.cpp"), flags=["-g", "-O2"])
    bare, checked = [], []
    for _ in range(ROUNDS):
        bare.append(read_times(subprocess.check_output([program], text=True)))
        result = run(program)
        result.assert_clean()
        checked.append(read_times(result.stdout))
    print(f"{'allocate and free':24} {'bare':>9} {'cuvet':>9}  ratio")
    for name in bare[0]:
        alone, under = (min(times[name] for times in rounds) for rounds in (bare, checked))
        print(f"{name:24} {alone:6.1f} ns {under:6.1f} ns {under / alone:6.2f}")


if __name__ == "__main__":
    main()
