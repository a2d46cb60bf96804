"""Builds test programs, runs them under cuvet and reads the report.

CUVET_BUILD names the build folder under test (default: build). Programs are compiled once for each content and set
of flags, and kept in CUVET_TEST_CACHE (default: test-cache in the build folder).
"""

import fcntl
import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/programs"
TOOLKIT = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
TOOLKIT_LIBRARIES = TOOLKIT / ("lib64" if (TOOLKIT / "lib64").exists() else "lib")
CASES = ROOT / "tests/cases"
BUILD = Path(os.environ.get("CUVET_BUILD", ROOT / "build")).resolve()
CUVET = BUILD / "bin/cuvet"
LIBRARIES = BUILD / "lib/cuvet"
CACHE = Path(os.environ.get("CUVET_TEST_CACHE", BUILD / "test-cache"))
# While a bundle is packed, the GPU tests only build their Fortran programs, into the folder that this variable names.
PACKING = os.environ.get("CUVET_PACK_INTO")
PREBUILT = Path(PACKING or BUILD / "tests/prebuilt")
UNKNOWN_FOLDER = "/".ljust(255, "@")

ERRORS_FOUND = 66
CANNOT_RUN = 125
DEBUG = ("-g", "-lineinfo")
HEADER_SUFFIXES = {".h", ".hpp", ".cuh", ".inc"}
FORTRAN_SUFFIXES = {".f", ".f90"}

Json = dict[str, Any]
Word = str | int | Path
Maker = Callable[[Path], None]


class StandIn(str):
    """The GPU back end, with the libraries of tests/stand_in in place of NVIDIA's. It equals "gpu"."""


STAND_IN = StandIn("gpu")


def environment_for(device: str, added: Mapping[str, str] | None = None) -> dict[str, str]:
    """The environment in which cuvet finds that device."""
    environment = {**os.environ, "CUVET_CACHE": str(CACHE / "kernels"), "CUVET_VALIDATE_PASSES": "1", **(added or {})}
    if device is STAND_IN:
        folders = [str(BUILD / "tests/stand-in"), environment.get("LD_LIBRARY_PATH", "")]
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    return environment


@functools.cache
def _version(compiler: str) -> bytes:
    return subprocess.check_output([compiler, "--version"])


@functools.cache
def fortran_flags(option: str = "--print-fortran-flags") -> list[str]:
    return shlex.split(subprocess.check_output([CUVET, option], text=True))


def _headers_in(paths: Iterable[Path]) -> list[Path]:
    return sorted(path for path in paths if path.suffix in HEADER_SUFFIXES)


def _flag_content(flag: str) -> bytes:
    """A flag, and what it brings in from this project: an archive or object, or the headers of an -I folder."""
    path = Path(flag.removeprefix("-I"))
    files = []
    if path.is_absolute() and (path.is_relative_to(ROOT) or path.is_relative_to(BUILD)):
        files = [path] if path.is_file() else _headers_in(path.rglob("*"))
    return flag.replace(str(ROOT), "").encode() + b"".join(file.read_bytes() for file in files)


@functools.cache
def driver_stub_folder() -> Path:
    """A libcuda.so to link against. NVIDIA's wheels have none, and neither has a machine without a driver."""
    folder = CACHE / f"driver-stub-{hashlib.sha256(_version('nvcc')).hexdigest()[:16]}"
    if not (folder / "libcuda.so").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            Path(scratch, "all.c").write_text("#define __CUDA_API_VERSION_INTERNAL\n#include <cuda.h>\n")
            header = subprocess.check_output(["nvcc", "-E", "all.c"], cwd=scratch, text=True)
            names = set(re.findall(r"CUresult\s+(cu\w+)\s*\(", header))
            Path(scratch, "stub.c").write_text("".join(f"int {name}(void) {{ return 34; }}\n" for name in names))
            subprocess.check_call(["gcc", "-shared", "-Wl,-soname,libcuda.so.1", "stub.c", "-o", "stub"], cwd=scratch)
            Path(scratch, "stub").replace(folder / "libcuda.so")
    return folder


def _digest(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"|".join(contents)).hexdigest()[:16]


def _cached(name: str, contents: Iterable[bytes], make: Maker) -> Path:
    """The folder that `make` has filled, once for each `contents`."""
    folder = CACHE / f"{name}-{_digest(contents)}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".built").exists():
            make(folder)
            (folder / ".built").touch()
    return folder


def compile_in(folder: Path, command: Sequence[Word]) -> None:
    words = [str(word) for word in command]
    if PACKING:
        words.append(f"-fdebug-prefix-map={folder}={UNKNOWN_FOLDER}")
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, f"{shlex.join(words)}\n{done.stdout}{done.stderr}"


def _unpack(prebuilt: Path, folder: Path) -> None:
    """Copies the files, and makes their debug information name the new folder, where the sources now are."""
    padded = bytes(folder).ljust(len(UNKNOWN_FOLDER), b"/")
    assert len(padded) == len(UNKNOWN_FOLDER), f"the path of {folder} is too long"
    for file in prebuilt.iterdir():
        (folder / file.name).write_bytes(file.read_bytes().replace(UNKNOWN_FOLDER.encode(), padded))
        shutil.copymode(file, folder / file.name)


def made_with_gfortran(name: str, sources: Sequence[bytes], flags: Sequence[str], make: Maker) -> Path:
    """The folder that `make` has filled, or its copy from the bundle for a machine without gfortran."""
    portable_flags = [Path(flag).name for flag in flags if "/" not in flag or flag.endswith(".a")]
    prebuilt = PREBUILT / f"{name}-{_digest([*sources, *map(str.encode, portable_flags)])}"
    if PREBUILT.exists() and not PACKING:
        assert prebuilt.exists(), f"the bundle has no {prebuilt.name}; run `make gpu-bundle` again"
        contents = [file.read_bytes() for file in sorted(prebuilt.iterdir())]
        return _cached(name, contents, functools.partial(_unpack, prebuilt))
    contents = [_version("gfortran"), *sources, *map(_flag_content, flags), *([b"for a bundle"] if PACKING else [])]
    folder = _cached(name, contents, make)
    if PACKING:
        shutil.copytree(folder, prebuilt, ignore=shutil.ignore_patterns(".*", "*.mod"), dirs_exist_ok=True)
    return folder


def build(*sources: str | Path, flags: Sequence[Word] | None = None, compiler: str = "", output: str = "") -> Path:
    """Compiles and links `sources`, which are relative to tests/programs, and returns the program.

    `flags` replaces the default, which is DEBUG and -lcublas. Fortran sources go to gfortran, by default with -g and
    the binding. The sources, and the headers beside them, are compiled as copies that stay with the program.
    """
    paths = [PROGRAMS / source for source in sources]
    fortran = any(path.suffix.lower() in FORTRAN_SUFFIXES for path in paths)
    compiler = compiler or ("gfortran" if fortran else "nvcc")
    if flags is None:
        flags = ["-g", "-cpp", *fortran_flags()] if fortran else [*DEBUG, "-lcublas"]
    words = [str(flag) for flag in flags]
    inputs = paths + _headers_in({sibling for path in paths for sibling in path.parent.iterdir()} - set(paths))
    texts = [path.name.encode() + path.read_bytes() for path in inputs]
    name = paths[0].stem
    program = output or name

    def make(folder: Path) -> None:
        for path in inputs:
            shutil.copyfile(path, folder / path.name)
        driver = [f"-L{driver_stub_folder()}"] if "-lcuda" in words else []
        compile_in(folder, [compiler, *(path.name for path in paths), *words, "-o", program, *driver])

    if compiler == "gfortran":
        return made_with_gfortran(name, [output.encode(), *texts], words, make) / program
    if PACKING:
        raise unittest.SkipTest("only Fortran programs are packed")
    return _cached(name, [_version(compiler), output.encode(), *map(_flag_content, words), *texts], make) / program


def host_program(source: str, *libraries: str, compiler: str = "g++") -> Path:
    """Builds a program that has no kernel with the host's compiler alone, which is quicker."""
    flags = ["-g", f"-I{TOOLKIT}/include", f"-L{TOOLKIT_LIBRARIES}", f"-Wl,-rpath,{TOOLKIT_LIBRARIES}"]
    return build(source, flags=[*flags, *libraries, "-lcudart"], compiler=compiler)


def line_of(source: str | Path, marker: str) -> int:
    """The number of the one line of a source that holds `marker`, not followed by more of a word."""
    pattern = re.compile(re.escape(marker) + r"(?![\w-])")
    lines = (PROGRAMS / source).read_text().splitlines()
    numbers = [number for number, line in enumerate(lines, 1) if pattern.search(line)]
    assert len(numbers) == 1, f"{source} holds {marker!r} on lines {numbers}"
    return numbers[0]


def wording(finding: Json) -> str:
    """A finding's message, notes and help."""
    return "\n".join([finding["message"], *(note["message"] for note in finding["notes"]), finding.get("help", "")])


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    report: Json

    @property
    def findings(self) -> list[Json]:
        return list(self.report["findings"])

    @property
    def errors(self) -> list[Json]:
        return [finding for finding in self.findings if finding["severity"] == "error"]

    @property
    def kinds(self) -> list[str]:
        return [finding["kind"] for finding in self.findings]

    @property
    def unchecked(self) -> list[Json]:
        return list(self.report["unchecked"])

    @property
    def unchecked_but_for_races(self) -> list[Json]:
        """Without the races that a GPU leaves to the CPU device, which most kernels with flags or copies have."""
        return [entry for entry in self.unchecked if entry["id"] != "gpu-races"]

    def exempted(self, name: str) -> int:
        """How often the exemption with this id applied."""
        return sum(item["count"] for item in self.report["exemptions"] if item["id"] == name)

    def assert_clean(self) -> None:
        """No finding of any severity, and status 0."""
        assert not self.findings and self.status == 0, f"status {self.status}\n{self.stdout}{self.stderr}"

    def only(self, kind: str, line: int | None = None, mentions: Iterable[str] = ()) -> Json:
        """Asserts that the run has one finding, of this kind, at this line and with these words, and returns it."""
        assert self.kinds == [kind], f"status {self.status}\n{self.stdout}{self.stderr}"
        finding = self.findings[0]
        assert line is None or finding["location"].get("line") == line, f"not at line {line}:\n{self.stderr}"
        for words in mentions:
            assert words in wording(finding), f"no mention of {words!r}:\n{self.stderr}"
        assert finding["severity"] != "error" or self.status == ERRORS_FOUND, self.stderr
        return finding


def run(
    program: str | Path,
    *args: Word,
    device: str = "cpu",
    options: Sequence[Word] = (),
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    cwd: Path | None = None,
    timeout: float = 120,
    cuvet: Path = CUVET,
) -> Run:
    """Runs `cuvet OPTIONS PROGRAM ARGS`, in an empty folder unless `cwd` is given."""
    if PACKING:
        raise unittest.SkipTest("only Fortran programs are packed")
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        command = [cuvet, "--device", device, "--json", report, "--timeout", timeout, *options, "--", program, *args]
        done = subprocess.run(
            [str(word) for word in command],
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            cwd=cwd or scratch,
            env=environment_for(device, env),
            timeout=timeout + 30,
        )
        assert report.exists(), f"no report, status {done.returncode}\n{done.stderr}"
        return Run(done.returncode, done.stdout, done.stderr, json.loads(report.read_text()))


@functools.cache
def has_gpu() -> bool:
    return subprocess.run([CUVET, "--device", "gpu", "true"], capture_output=True).returncode == 0
