"""Times include/cuvet beside hand-written CUDA on a GPU, without the checker."""

import subprocess
from pathlib import Path

from harness import ROOT, build, has_gpu

FLAGS = ["-O2", "-std=c++17", "-arch=native", f"-I{ROOT / 'include'}", "-lcublas"]

if __name__ == "__main__":
    if has_gpu():
        subprocess.run([build(Path(__file__).resolve().with_name("arrays.cu"), flags=FLAGS)], check=True)
    else:
        print("skipped: no GPU")
