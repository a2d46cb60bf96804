"""What `make package` has built, installed as users would, by an ordinary user and on other systems."""

import json
import os
import re
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from harness import BUILD, PROGRAMS, ROOT, TOOLKIT, TOOLKIT_LIBRARIES
from installed import ordinary_user, succeed
from launcher import call

pytestmark = pytest.mark.packages
TOOLCHAIN = BUILD / "portable/toolchain"
# No toolkit is in reach but through these.
BARE = {"PATH": "/usr/bin:/bin", "CUDA_HOME": "", "CUDA_PATH": "", "LD_LIBRARY_PATH": "", "LIBRARY_PATH": ""}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to change the root folder")


@pytest.fixture
def folder(public_folder):
    return public_folder


@pytest.fixture(scope="module")
def cupy_python():
    """An interpreter that any user can run, wherever the tests' own is."""
    venv = BUILD / "portable/cupy"
    succeed(TOOLCHAIN / "bin/python3", "-m", "venv", venv)
    succeed(venv / "bin/pip", "install", "--constraint", ROOT / "scripts/requirements.txt", "cupy-cuda13x")
    return venv / "bin/python"


def package(suffix):
    (path,) = (BUILD / "packages").glob(f"cuvet*{suffix}")
    return path


def unpack_tarball(folder):
    succeed("tar", "-xf", package(".tar.gz"), "-C", folder)
    return next(folder.glob("cuvet-*")).rename(folder / "moved")


def pip_install(folder, requirement):
    succeed(sys.executable, "-m", "venv", folder / "venv")
    succeed(folder / "venv/bin/python", "-m", "pip", "install", requirement, timeout=3600)
    return folder / "venv"


def install_wheel(folder):
    prefix = pip_install(folder, f"{package('.whl')}[nvcc]")
    assert (
        str(prefix)
        in call(prefix / "bin/python", "-m", "cuvet", "doctor", env=BARE).stdout.split("nvcc")[0].splitlines()[-1]
    )
    return prefix


def install_from_git(folder):
    return pip_install(folder, f"git+{ROOT.as_uri()}")


def install_with_conda(folder):
    conda = shutil.which("micromamba") or shutil.which("conda")
    create = [conda, "create", "--yes", "--quiet", "--override-channels"]
    succeed(*create, "--channel", "conda-forge", "--prefix", folder / "tools", "rattler-build")
    # rattler-build takes no folder with a space in its name.
    channel = BUILD / "portable/channel"
    shutil.rmtree(channel, ignore_errors=True)
    recipe = ["build", "--recipe", ROOT / "packaging/conda", "--output-dir", channel, "--channel", channel.as_uri()]
    succeed(folder / "tools/bin/rattler-build", *recipe, env={"CUVET_TARBALL": str(package(".tar.gz"))})
    succeed(*create, "--channel", channel.as_uri(), "--prefix", folder / "conda", "cuvet")
    return folder / "conda"


@pytest.mark.parametrize("obtain", [unpack_tarball, install_wheel, install_from_git, install_with_conda])
def test_examples_and_cupy_run_from_a_package(folder, obtain, cupy_python):
    prefix = obtain(folder)
    for part in ("include/cuvet/arrays.h", "lib/cmake/cuvet/cuvet-config.cmake", "share/man/man1/cuvet.1"):
        assert (prefix / part).is_file()
    user = ordinary_user(folder)
    user["env"] |= BARE if obtain is install_wheel else {}
    output = succeed("bash", prefix / "share/doc/cuvet/examples/demo.sh", prefix / "bin/cuvet", **user)
    assert "i * i = -1\n" in output
    user["env"] |= {"CUDA_PATH": str(TOOLKIT), "LD_LIBRARY_PATH": str(TOOLKIT_LIBRARIES)}
    done = call(
        prefix / "bin/cuvet", "--device=cpu", "--timeout=120", cupy_python, PROGRAMS / "packages/overrun.py", **user
    )
    assert done.returncode == 66 and "kernel-out-of-bounds" in done.stderr and "overrun.py:5" in done.stderr, (
        done.stderr
    )


def test_wheel_is_small_and_for_any_python():
    assert package(".whl").name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    assert package(".whl").stat().st_size <= 50_000_000


def unpack_wheel(folder):
    zipfile.ZipFile(package(".whl")).extractall(folder)
    return next(folder.glob("*.data/data"))


def unpack_deb(folder):
    succeed("dpkg-deb", "--extract", package(".deb"), folder)
    return folder / "usr"


def symbols(path, *options):
    return {line.split()[-1] for line in succeed("nm", *options, path).splitlines() if line.startswith((" ", "0"))}


def release(version):
    return tuple(map(int, version.split(".")))


@pytest.mark.parametrize("unpack", [unpack_tarball, unpack_wheel, unpack_deb])
def test_files_need_only_glibc_2_28_and_export_no_runtime(folder, unpack):
    prefix = unpack(folder)
    binaries = [path for path in prefix.rglob("*") if path.is_file() and path.read_bytes()[:4] == b"\x7fELF"]
    assert len(binaries) > 10
    for binary in binaries:
        dynamic = succeed("readelf", "--dynamic", "--version-info", binary)
        for needed in re.findall(r"NEEDED.*\[(.*)\]", dynamic):
            assert re.match(r"lib(c|m|mvec|dl|rt|pthread|cuvet.*)\.so|ld-linux", needed), binary
        assert all(release(version) <= (2, 28) for version in re.findall(r"GLIBC_([\d.]+)", dynamic)), binary
        assert "GLIBC_ABI" not in dynamic and not re.search(r"PATH.*[\[:]/", dynamic), binary
    exported = symbols(prefix / "lib/cuvet/libcuvet.so", "--dynamic", "--defined-only")
    assert {
        name
        for name in exported
        if name.startswith(("_Zn", "_Zd", "_ZS", "_ZNS", "_ZNK", "_ZT", "_Unwind", "__gxx", "__cxa", "ZSTD", "dwarf"))
    } == {*("_Znwm", "_Znam", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm", "__cxa_atexit")}
    # Fortran programs link these with their own C++ runtime, which on RHEL 8 is GCC 8's.
    runtime = dict(name.split("@@") for name in symbols(TOOLCHAIN / "lib/libstdc++.so.6", "--dynamic") if "@@" in name)
    newest = {"GLIBCXX": (3, 4, 25), "CXXABI": (1, 3, 11)}
    for archive in prefix.glob("lib/cuvet/*.a"):
        for name in symbols(archive, "--undefined-only") & runtime.keys():
            family, version = runtime[name].split("_")
            assert release(version) <= newest[family], name


# A distribution's own Python is not position-independent, so the address of malloc lies in it.
@pytest.mark.parametrize("python", [sys.executable, "/usr/bin/python3"])
def test_program_brings_a_newer_cpp_runtime(folder, python):
    module = folder / "runtime.so"
    flags = ["-std=c++20", "-shared", "-fPIC", f"-Wl,-rpath,{TOOLCHAIN}/lib"]
    succeed(TOOLCHAIN / "bin/g++", *flags, PROGRAMS / "packages/runtime.cpp", "-o", module)
    script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).exercise()"
    output = succeed(unpack_tarball(folder) / "bin/cuvet", "--device=cpu", python, "-c", script, module)
    assert output == "unwound 1, handled 1, 0 uncaught, 0.5\n"


def old_root(folder):
    """conda-forge's sysroot is glibc 2.28 with its loader, and nothing else."""
    root = folder / "root"
    for part in ("lib64", "usr/lib64"):
        shutil.copytree(
            next(TOOLCHAIN.glob("*/sysroot")) / part,
            root / part,
            symlinks=True,
            ignore=shutil.ignore_patterns("*.a", "locale"),
        )
    unpack_tarball(root)
    return root, ["/moved/bin/cuvet"]


def debian_13_root(folder):
    root = folder / "root"
    succeed(
        "debootstrap", "--variant=minbase", "trixie", root, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, timeout=1200
    )
    shutil.copy(package(".deb"), root / "cuvet.deb")
    succeed("/usr/sbin/chroot", root, "dpkg", "--install", "/cuvet.deb", env={"PATH": "/usr/sbin:/usr/bin"})
    unpack_tarball(root)
    return root, ["/usr/bin/cuvet", "/moved/bin/cuvet"]


def build_for_old_systems(source, program, cuvet):
    static = ["-static-libstdc++", "-static-libgcc"]
    if source.suffix == ".cu":
        host = ["-ccbin", TOOLCHAIN / "bin/g++", "-Xcompiler", ",".join(static), "-Xlinker", "--allow-shlib-undefined"]
        succeed("nvcc", "-g", "-lineinfo", *host, source, "-lcublas", "-o", program)
    else:
        flags = [flag for flag in shlex.split(succeed(cuvet, "--print-fortran-flags")) if flag != "-lstdc++"]
        static += ["-static-libgfortran", "-static-libquadmath", "-l:libstdc++.a", "-Wl,--allow-shlib-undefined"]
        succeed(TOOLCHAIN / "bin/gfortran", "-g", source, *flags, *static, "-o", program, cwd=program.parent)


@needs_root
@pytest.mark.parametrize("make_root", [old_root, debian_13_root])
def test_examples_run_on_another_system(tmp_path, make_root):
    root, launchers = make_root(tmp_path)  # debootstrap takes no space in a path
    for part in ("proc", "dev", "tmp"):
        (root / part).mkdir(exist_ok=True)
    (root / "tmp").chmod(0o1777)
    enter = 'mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; ulimit -s 8192; '
    enter += 'exec /usr/sbin/chroot --userspec=65534:65534 "$0" "$@"'
    sources = {path: not path.name.startswith("2-") for path in (ROOT / "examples").glob("[1-5]-*")}
    sources[PROGRAMS / "packages/overrun.cu"] = True
    for source, is_faulty in sources.items():
        build_for_old_systems(source, root / "tmp" / source.stem, root / "moved/bin/cuvet")
        for cuvet in launchers:
            command = [cuvet, "--json=/tmp/report.json", f"/tmp/{source.stem}"]
            done = call(
                "unshare",
                "--mount",
                "sh",
                "-ec",
                enter,
                root,
                *command,
                env={"CUVET_CACHE": "/tmp/cache", "TMPDIR": "/tmp"},
            )
            assert done.returncode == (66 if is_faulty else 0), done.stderr
            findings = json.loads((root / "tmp/report.json").read_text())["findings"]
            assert all(Path(finding["location"]["file"]).name == source.name for finding in findings), done.stderr


def test_github_action_installs_checks_and_leaves_a_report(folder):
    runner = {"RUNNER_TEMP": str(folder), "GITHUB_OUTPUT": str(folder / "output"), "GITHUB_PATH": str(folder / "path")}
    steps = ROOT / "packaging/action.sh"
    succeed(steps, "identify", env=runner)
    succeed(steps, "install", env={**runner, "WHEEL": str(package(".whl")), "WITH_NVCC": "false"})
    path = f"{(folder / 'path').read_text().strip()}:{os.environ['PATH']}"
    succeed("nvcc", "-g", "-lineinfo", PROGRAMS / "packages/overrun.cu", "-o", folder / "overrun")
    inputs = {"OPTIONS": "--device cpu\n--quiet\n", "COMMAND": f"true && {shlex.quote(str(folder / 'overrun'))}\n"}
    assert call(steps, "check", env={**runner, **inputs, "PATH": path}).returncode == 66
    assert re.fullmatch(r"digest=[0-9a-f]{64}\nhas-report=true\n", (folder / "output").read_text())
    (result,) = json.loads((folder / "cuvet/report.sarif").read_text())["runs"][0]["results"]
    assert result["ruleId"] == "kernel-out-of-bounds"
