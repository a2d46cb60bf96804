"""cuvet away from its build tree: installed, from a clone, the .deb and the tarball, as an ordinary user."""

import json
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, CASES, ROOT, build
from installed import ordinary_user, succeed
from launcher import call

CORE = {
    "core-1-host-writes-device-pointer.cu": {"host-access-to-device-memory"},
    "core-2-legacy-cgemm.cu": set(),
    "core-3-matrix-on-stack.cu": {"stack-overflow"},
    "core-4-fortran-element-size.F90": {"element-type-mismatch", "host-buffer-overrun"},
    "core-5-row-pointers-memcpy2d.cu": {"pointer-array-as-matrix"},
}


def install(folder):
    succeed("cmake", "--install", BUILD, "--prefix", folder / "prefix")
    return folder / "prefix"


def install_from_clone(folder):
    clone = folder / "clone"
    succeed("git", "clone", ROOT.as_uri(), clone)
    succeed("make", "install", f"PREFIX={folder / 'prefix'}", cwd=clone, env={"MAKEFLAGS": ""}, timeout=1800)
    shutil.rmtree(clone)
    return folder / "prefix"


def package(generator, folder):
    with tempfile.TemporaryDirectory() as scratch:
        succeed("cpack", "-G", generator, "-B", scratch, cwd=BUILD)
        return shutil.move(next(Path(scratch).glob("cuvet*")), folder)


def unpack_deb(folder):
    deb = package("DEB", folder)
    assert re.search(r"libc6 ", succeed("dpkg-deb", "--field", deb, "Depends"))
    database = folder / "root/var/lib/dpkg"
    (database / "updates").mkdir(parents=True)
    (database / "status").touch()
    options = [f"--root={folder / 'root'}", f"--log={folder / 'dpkg.log'}", "--force-depends", "--force-not-root"]
    succeed("dpkg", *options, "--unpack", deb, env={"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"})
    return folder / "root/usr"


def unpack_tarball(folder):
    succeed("tar", "-xf", package("TGZ", folder), "-C", folder)
    prefix = next(path for path in folder.iterdir() if path.is_dir()).rename(folder / "moved")
    for library in [prefix / "bin/cuvet", *prefix.glob("lib/cuvet/*.so")]:
        for name, path in re.findall(r"(\S+) => (.*) \(", succeed("ldd", library)):
            assert path.startswith(str(prefix)) or re.match(r"lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc\+\+)\.so", name), (
                path
            )
    return prefix


@pytest.mark.parametrize(
    "obtain", [install, pytest.param(install_from_clone, marks=pytest.mark.clone), unpack_deb, unpack_tarball]
)
def test_core_cases_away_from_the_build_tree(public_folder, obtain):
    prefix = obtain(public_folder)
    for part in ("share/man/man1/cuvet.1", "lib/cmake/cuvet/cuvet-config.cmake", "share/doc/cuvet/docs/findings.md"):
        assert (prefix / part).is_file()
    for binary in [prefix / "bin/cuvet", *prefix.glob("lib/cuvet/**/*.so*")]:
        for run_path in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", succeed("readelf", "--dynamic", binary)):
            assert all(entry.startswith(("$ORIGIN", "/usr/lib")) for entry in run_path.split(":")), binary

    user = ordinary_user(public_folder)
    user["env"]["LD_DEBUG"] = "files"
    home = user["cwd"]
    cuvet = prefix / "bin/cuvet"
    for name, kinds in CORE.items():
        program = home / Path(name).stem
        if name.endswith(".cu"):
            shutil.copy(build(CASES / "core" / name), program)
        else:
            flags = shlex.split(succeed(cuvet, "--print-fortran-flags"))
            succeed("gfortran", "-g", CASES / "core" / name, *flags, "-o", program, cwd=public_folder)
        done = call(cuvet, "--device=cpu", "--json=r.json", program, **user)
        found = [finding["kind"] for finding in json.loads((home / "r.json").read_text())["findings"]]
        assert done.returncode == (66 if kinds else 0) and (found[0] in kinds if kinds else not found), done.stderr
        loaded = re.findall(r"calling init: (.*libcuvet.*)", done.stderr)
        assert loaded and all(Path(path).resolve().is_relative_to(prefix) for path in loaded)


def test_demo():
    output = succeed(ROOT / "examples/demo.sh", BUILD / "bin/cuvet")
    assert output.count("$ cuvet ") == 5 and "i * i = -1\n" in output
