"""A command that was written for compute-sanitizer keeps its meaning."""

import re

import pytest
from harness import CUVET, run
from launcher import call, helpers, scenarios


@pytest.mark.parametrize(
    ("step", "options", "status"),
    [
        ("leaks", "--tool memcheck --leak-check full --error-exitcode 1", 1),
        ("leaks", "--leak-check full --error-exitcode 1", 1),
        ("leaks", "--tool memcheck", 0),
        ("leaks", "--leak-check full", 0),
        ("failed-call", "--tool memcheck", 66),
        ("failed-call", "--tool memcheck --report-api-errors no", 0),
        ("failed-call", "--error-exitcode 1", 0),
        ("ordinary", "--tool racecheck --leak-check full", 0),
        ("kernels", "--tool memcheck", 0),
        ("kernels", "--tool racecheck --checks memory", 66),
        ("kernels", "--tool memcheck --kernel-name kne=absent", 66),
        ("", "--tool memcheck", 66),
        ("", "--tool memcheck --require-cuda-init no", 0),
    ],
)
def test_what_fails_the_run(step, options, status):
    result = run(helpers(), *step.split(), options=options.split())
    assert result.status == status, result.stderr
    if "--tool" in options:
        assert ("========= ERROR SUMMARY: 0 errors\n" in result.stderr) == (status == 0)


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "initcheck", "synccheck"])
def test_each_tool_applies_on_a_gpu(gpu, tool):
    result = run(scenarios(), "kernel", device=gpu, options=["--tool", tool])
    assert (result.status, "tool-not-applied" in result.stderr) == (0, False), result.stderr


@pytest.mark.parametrize(
    ("options", "defects"), [("", {"Double-free": "1", "Leak": "1"}), ("--device cpu", {"Double-free": "1"})]
)
def test_ctest_memcheck_counts_the_defects(tmp_path, options, defects):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.19)\nproject(checked NONE)\ninclude(CTest)\n"
        + "".join(
            f'add_test(NAME {step} COMMAND "{scenarios()}" {step})\n' for step in ("clean", "double-free", "leak")
        )
    )
    settings = [
        f"-DMEMORYCHECK_COMMAND={CUVET}",
        "-DMEMORYCHECK_TYPE=CudaSanitizer",
        f"-DMEMORYCHECK_COMMAND_OPTIONS={options}",
    ]
    call("cmake", "-G", "Ninja", ".", *settings, cwd=tmp_path, check=True)
    output = call("ctest", "-T", "memcheck", cwd=tmp_path).stdout
    counted = dict(re.findall(r"^(\S.*) - (\d+)$", output.partition("Memory checking results:")[2], re.MULTILINE))
    assert counted == defects, output
