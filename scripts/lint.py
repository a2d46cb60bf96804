"""Checks the sources: the layering of src/, clang-format, ruff, mypy and clang-tidy. Run it with `make lint`.

With --format, as from `make format`, it rewrites the sources instead. Given folders such as src/ptx, it runs
clang-tidy on those alone.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from layers import layering_faults

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("CUVET_BUILD", ROOT / "build"))
PYTHON_FOLDERS = ["src", "scripts", "bench", "tests", "packaging"]
# These take the addresses of CUDA's functions, which the headers of some of their folders overload.
CHECKED_BY_FOLDER = {"cuvet-preload.dir", "cuvet-cpu.dir"}


def files(*patterns: str) -> list[str]:
    return sorted(str(path.relative_to(ROOT)) for pattern in patterns for path in ROOT.glob(pattern))


def tidy_units() -> list[list[Path]]:
    """The C++ units, generated ones aside, in groups that are checked as one. The largest go first.

    Much of clang-tidy's time goes into the standard library's headers, so a target's unity units form one group.
    """
    groups: dict[Path, list[Path]] = {}
    for unit in sorted({Path(entry["file"]) for entry in json.loads((BUILD / "compile_commands.json").read_text())}):
        if unit.suffix == ".cxx" and unit.parent.parent.name not in CHECKED_BY_FOLDER:
            groups.setdefault(unit.parent, []).append(unit)
        elif unit.suffix == ".cxx" or (unit.suffix == ".cpp" and not unit.is_relative_to(BUILD)):
            groups[unit] = [unit]
    return sorted(groups.values(), key=lambda units: -sum(unit.read_text().count('.cpp"') for unit in units))


def tidy_commands() -> list[list[str]]:
    tidy = ["clang-tidy-22", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
    tidy += [f"--extra-arg={flag}" for flag in ("-w", "-Wno-unknown-warning-option", "-Qunused-arguments")]
    built_elsewhere = files("tests/fuzz/*.cpp", "bench/**/*.cpp")
    return [
        *(
            [*tidy, *(f"--extra-arg=-include{unit}" for unit in others), "-p", str(BUILD), str(last)]
            for *others, last in tidy_units()
        ),
        *([*tidy, source, "--", "-std=c++20", "-Isrc", "-Iinclude"] for source in built_elsewhere),
    ]


def cpp_files() -> list[str]:
    folders = ("src", "include", "bench", "tests/unit", "tests/fuzz")
    return files(*(f"{folder}/**/*.{suffix}" for folder in folders for suffix in ("cpp", "h", "hpp", "cuh")))


def format_commands() -> list[list[str]]:
    return [["clang-format-19", "-i", *cpp_files()], [sys.executable, "-m", "ruff", "format", *PYTHON_FOLDERS]]


def commands() -> list[list[str]]:
    typed = files("src/**/*.py", "scripts/*.py", "packaging/**/*.py", "bench/**/*.py", "tests/e2e/harness.py")
    python = [sys.executable, "-m"]
    return [
        ["clang-format-19", "--dry-run", "--Werror", "--ferror-limit=1", *cpp_files()],
        [*python, "ruff", "check", "--quiet"],
        [*python, "ruff", "format", "--diff", "--quiet", *PYTHON_FOLDERS],
        # A run for each folder, since scripts in different ones may share a name.
        *(
            [
                *python,
                "mypy",
                "--cache-dir",
                str(BUILD / "mypy" / folder),
                *(f for f in typed if str(Path(f).parent) == folder),
            ]
            for folder in sorted({str(Path(file).parent) for file in typed})
        ),
        *tidy_commands(),
    ]


def complaint(command: list[str]) -> str:
    environment = {**os.environ, "MYPYPATH": os.pathsep.join(["tests/e2e", "bench", "src/api", "src/intercept"])}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    return f"{' '.join(command)[:200]}\n{done.stdout}{done.stderr}" if done.returncode else ""


def main() -> int:
    checks = format_commands() if sys.argv[1:] == ["--format"] else commands()
    if folders := [word for word in sys.argv[1:] if word != "--format"]:
        checks = [
            command for command in tidy_commands() if any(f"{folder}/" in " ".join(command) for folder in folders)
        ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faults = layering_faults(ROOT / "src") + [text for text in pool.map(complaint, checks) if text]
    print(*faults, f"lint: {len(checks) + 1} checks, {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
