"""cublasSgemm on the CPU device, with all checks, beside OpenBLAS alone."""

from pathlib import Path

from harness import build, run


def main() -> None:
    program = build(Path(__file__).resolve().with_name("sgemm.cu"), flags=["-g", "-O2", "-lcublas", "-lopenblas"])
    result = run(program)
    result.assert_clean()
    device, host = (float(word) for word in result.stdout.split())
    print("sgemm, n = 1024   CPU device   OpenBLAS   ratio")
    print(f"{'':15} {device * 1e3:9.2f} ms {host * 1e3:7.2f} ms {device / host:7.2f}")


if __name__ == "__main__":
    main()
