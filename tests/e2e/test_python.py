"""Python programs: their frames, the names and shapes of their arrays, their extensions, and pytest."""

import json
import re
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest
from harness import BUILD, CACHE, ERRORS_FOUND, PROGRAMS, ROOT, line_of, run, wording
from launcher import cuvet

FRAMES, SUITE, ARRAYS, BACKWARD = (f"python/{name}.py" for name in ("frames", "suite", "arrays", "backward"))
OUT_OF_BOUNDS = "kernel-out-of-bounds"


@pytest.fixture
def installed(tmp_path):
    """The environment of a Python that has driver.py as an installed package."""
    folder = tmp_path / "site-packages"
    folder.mkdir()
    shutil.copy(PROGRAMS / "python/driver.py", folder)
    return {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}


def copy_of(source, folder):
    return shutil.copy(PROGRAMS / source, folder)


def lines(places, source):
    return [place["line"] for place in places if Path(place.get("file", "")).name == Path(source).name]


def marked(source, *markers):
    return [line_of(source, f"# {marker}") for marker in markers]


def note_on(finding, words):
    (note,) = [note for note in finding["notes"] if words in note["message"]]
    return note


def check_frames(python, device, folder, env, has_columns=True):
    script = copy_of(FRAMES, folder)
    correct = run(python, script, device=device, env=env)
    correct.assert_clean()
    assert correct.stdout == "ok\n" and "python-frames" not in [item["id"] for item in correct.unchecked]

    result = run(python, script, "bad", device=device, env=env)
    assert result.kinds == [OUT_OF_BOUNDS, OUT_OF_BOUNDS, "use-after-free"], result.stderr
    in_function, in_thread, after_free = result.findings
    assert [in_function["location"]["line"]] == marked(FRAMES, "IN-FUNCTION")
    assert in_function["location"]["function"] == "zähle" and in_function["count"] == 100
    assert lines(in_function["stack"], FRAMES) == marked(FRAMES, "IN-FUNCTION", "CALL", "MAIN")
    made = note_on(in_function, "`table` was allocated")
    assert lines(made["stack"], FRAMES) == marked(FRAMES, "MAKE", "TABLE", "MAIN")
    assert lines(in_thread["stack"], FRAMES) == marked(FRAMES, "IN-GENERATOR", "IN-THREAD")
    assert ("`second`" in in_thread["message"]) == has_columns and "`first`" not in wording(in_thread)
    assert lines([after_free["location"], note_on(after_free, "`stale` was freed")["location"]], FRAMES) == marked(
        FRAMES, "AFTER-FREE", "FREE"
    )
    assert any(frame.get("file", "").endswith("site-packages/driver.py") for frame in in_function["stack"])
    for folded in ("driver.py", "threading.py", "ctypes", "libffi", "newer than", "build it with", "build with"):
        assert folded not in result.stderr, result.stderr


def test_frames_on_each_device(device, tmp_path, installed):
    check_frames(sys.executable, device, tmp_path, installed, has_columns=sys.version_info >= (3, 11))


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_frames_in_each_version(version, tmp_path, installed):
    python = BUILD / "pythons" / version / "bin/python"
    if not python.exists():
        pytest.skip(f"needs Python {version} from conda-forge")
    check_frames(python, "cpu", tmp_path, installed, has_columns=version != "3.10")


def test_isolated_interpreter_with_a_command_has_frames(installed):
    command = f"import sys; sys.path.append({installed['PYTHONPATH']!r})\nimport driver\n"
    command += "driver.fill(driver.integers(2), 3)\ndriver.synchronize()"
    finding = run(sys.executable, "-I", "-c", command).only(OUT_OF_BOUNDS, 3)
    assert finding["location"]["file"] == "<string>"


def test_program_sees_the_same_interpreter():
    command = "import os, sys; print(sorted(sys.modules), sys.path, os.environ.get('PYTHONPATH'), sorted(globals()))"
    assert run(sys.executable, "-c", command).stdout == subprocess.check_output(
        [sys.executable, "-c", command], text=True
    )


def arrays(framework, *arguments, device):
    return run(sys.executable, PROGRAMS / ARRAYS, framework, *arguments, device=device)


@pytest.mark.no_stand_in("CuPy and Numba find NVIDIA's own libraries")
@pytest.mark.parametrize("framework", ["cupy", "numba"])
def test_correct_arrays_are_clean(framework, device):
    result = arrays(framework, device=device)
    result.assert_clean()
    assert result.stdout == "ok\n"


@pytest.mark.no_stand_in("CuPy finds NVIDIA's own libraries")
def test_cupy_kernels_are_found_in_their_strings(device):
    result = arrays("cupy", "bad", device=device)
    assert result.kinds == [OUT_OF_BOUNDS] * 2 and result.stdout == "ok\n", result.stderr
    raw, elementwise = result.findings
    assert "just past the end of `model.layers[0]`, a float32 array of shape (8, 16)" in raw["message"]
    assert raw["label"] == "reads element [8, 0] of (8, 16)"
    assert lines([raw["location"], note_on(raw, "launched")["location"]], ARRAYS) == [
        line_of(ARRAYS, "// RAW"),
        *marked(ARRAYS, "RAW-LAUNCH"),
    ]
    assert "`steps`, an int32 array of shape (128,)" in elementwise["message"]
    assert lines([elementwise["location"]], ARRAYS) == marked(ARRAYS, "ELEMENTWISE")


@pytest.mark.no_stand_in("Numba finds NVIDIA's own libraries")
def test_numba_gets_help_in_python(device):
    words = ["kernel `scale`", "`scaled`, a float64 array of shape (100,)", "`if i >= n: return`"]
    finding = arrays("numba", "bad", device=device).only(OUT_OF_BOUNDS, *marked(ARRAYS, "NUMBA"), words)
    assert lines([note_on(finding, "launched")["location"]], ARRAYS) == marked(ARRAYS, "NUMBA-LAUNCH")


@pytest.mark.gpu
def test_python_code_on_autograds_thread():
    pytest.importorskip("triton")
    run(sys.executable, PROGRAMS / BACKWARD, "triton", device="gpu").assert_clean()
    result = run(sys.executable, PROGRAMS / BACKWARD, "triton", "bad", device="gpu")
    words = ["`result`, a float32 tensor of shape (10, 100)", "`mask=`"]
    finding = result.only(OUT_OF_BOUNDS, *marked(BACKWARD, "STORE"), words)
    assert lines(finding["stack"], BACKWARD) == marked(BACKWARD, "STORE", "LAUNCH", "BACKWARD")


@pytest.mark.gpu
def test_pytorchs_own_kernel_on_autograds_thread():
    pytest.importorskip("triton")
    result = run(sys.executable, PROGRAMS / BACKWARD, "assert", "bad", device="gpu")
    result.only("device-assert", *marked(BACKWARD, "BACKWARD"), ["`columns`"])
    assert "-lineinfo" not in result.stderr


BUILDER = """
import json
def load(name, sources, extra_cflags=None, extra_cuda_cflags=None, extra_include_paths=None, build_directory=None):
    print(json.dumps([extra_cflags, extra_cuda_cflags, extra_include_paths, build_directory]))
load_inline = load
"""


def with_builder(folder, builder, command):
    """Runs the command beside a stand-in for torch.utils.cpp_extension."""
    (folder / "torch/utils").mkdir(parents=True)
    (folder / "torch/utils/cpp_extension.py").write_text(builder)
    return run(
        sys.executable, "-S", "-c", f"import os, json; from torch.utils.cpp_extension import *; {command}", cwd=folder
    )


def test_extensions_get_lines_in_a_folder_of_their_own(tmp_path):
    command = "load('ops', [], ['-O3']); load_inline('ops', [], ['-g'], ['-O3 -G', '-g'], build_directory='mine')"
    plain, debug = map(json.loads, with_builder(tmp_path, BUILDER, command).stdout.splitlines())
    assert plain[:3] == [["-O3", "-g1"], ["-lineinfo", "-Xcompiler=-g1"], None]
    assert debug[:3] == [["-g"], ["-O3 -G", "-g"], ["mine"]]
    assert plain[3] != debug[3] and not (tmp_path / "mine").exists()
    assert all(Path(folder).is_dir() and Path(folder).is_relative_to(CACHE) for folder in (plain[3], debug[3]))


def test_unknown_version_of_a_framework_runs_and_is_listed(tmp_path):
    result = with_builder(tmp_path, "def load(title): print(title)", "load('ops')")
    assert result.stdout == "ops\n" and result.status == 0
    assert any(item["id"] == "python-hook" and "cpp_extension" in item["what"] for item in result.unchecked)


def run_suite(folder, env, *arguments, device="cpu", options=()):
    """The run, and the text of each test that has failed."""
    words = [
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "--junit-xml=tests.xml",
        copy_of(SUITE, folder),
        *arguments,
    ]
    env = {**env, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = run(sys.executable, *words, device=device, env=env, cwd=folder, options=options)
    tests = list(ElementTree.parse(folder / "tests.xml").iter("testcase"))
    assert len(tests) == 7, result.stdout
    return result, {test.get("name"): test[0].text for test in tests if len(test)}


def check_suite(result, failures):
    assert set(failures) == {"test_fill[9]", "test_fill[10]", "test_fixture", "test_fails_too"}, result.stdout
    for name in ("test_fill[9]", "test_fill[10]"):
        assert f"error[{OUT_OF_BOUNDS}]" in failures[name] and "`values`" in failures[name]
        assert f"suite.py:{line_of(SUITE, '# FILL')} in test_fill" in failures[name]
    assert "its own failure" in failures["test_fails_too"] and "in test_fails_too\n" in result.stdout
    assert "3 passed" in result.stdout and result.status == ERRORS_FOUND


def test_pytest_fails_the_tests_that_have_findings(device, tmp_path, installed):
    result, failures = run_suite(tmp_path, installed, device=device)
    check_suite(result, failures)
    assert ["happened before" in failures[f"test_fill[{count}]"] for count in (9, 10)] == [False, True]


def test_pytest_under_xdist(tmp_path, installed):
    check_suite(*run_suite(tmp_path, installed, "-p", "xdist.plugin", "-n", "2"))


def test_pytest_passes_a_test_whose_finding_is_suppressed(tmp_path, installed):
    (tmp_path / "known.supp").write_text(f"{OUT_OF_BOUNDS} function:test_fill\n")
    _, failures = run_suite(tmp_path, installed, options=["--suppressions", "known.supp"])
    assert set(failures) == {"test_fixture", "test_fails_too"}


def test_pytest_plugin_can_be_turned_off(tmp_path, installed):
    result, failures = run_suite(tmp_path, installed, "-p", "no:cuvet")
    assert set(failures) == {"test_fails_too"} and result.status == ERRORS_FOUND


def summary_of(folder, gaps, *options):
    report = {"version": 1, "device": "gpu", "program_status": 0, "checked": {"calls": 900, "launches": 12}}
    report |= {"unchecked_launches": 2671, "findings": [], "unchecked": gaps}
    (folder / "run.json").write_text(json.dumps(report))
    return cuvet("merge", *options, folder / "run.json").stdout


def test_gaps_of_installed_packages_are_folded_into_the_summary(tmp_path):
    in_package = "an installed package brings only machine code, which --machine-code checks"
    gaps = [{"id": "unchecked-kernel", "what": f"kernel `k{n}`", "why": in_package, "count": 2} for n in range(30)]
    gaps.append({"id": "unchecked-library", "what": "calls of cuDNN", "why": "it is closed", "count": 110})
    checked, note, verdict = summary_of(tmp_path, gaps).splitlines()[-3:]
    assert "12 launches at each access, and 2,671 launches of machine code only for faults" in checked
    assert "unchecked: unchecked-kernel (60), unchecked-library (110)" in note and "no errors" in verdict
    assert "cuDNN" not in summary_of(tmp_path, gaps) and "calls of cuDNN" in summary_of(tmp_path, gaps, "--verbose")
    gaps.append({"id": "unchecked-kernel", "what": "kernel `mine`", "why": "its binary holds no PTX", "count": 1})
    assert "kernel `mine`: its binary holds no PTX" in summary_of(tmp_path, gaps)


def test_readme_shows_a_real_report():
    shown = re.search(r"```text\n\$ cuvet python (\S+)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert shown[2] in run(sys.executable, shown[1], cwd=ROOT / "examples/python").stderr
