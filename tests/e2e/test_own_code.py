"""Findings stand in the user's own code; suppressions, kernel lists and coverage make a gate of them."""

import json
import re
import shutil

import pytest
from harness import DEBUG, build, line_of, run
from launcher import assert_refused, cuvet

SOURCE = "own_code/solver.cu"
STEPS = ["lambda", "functor", "library-kernel", "library-copy", "mark", "mark-too", "deep", "rent", "tax", "clear"]


def solver():
    return build(SOURCE, "own_code/idle.cu", flags=[*DEBUG, "--extended-lambda"])


def solve(*steps, **options):
    return run(solver(), *steps, cwd=solver().parent, **options)


def line(marker):
    return line_of(SOURCE, f"// {marker}")


def test_correct_twin_is_clean(device):
    solve("fixed", *STEPS, device=device).assert_clean()


@pytest.mark.parametrize(("step", "words"), [("lambda", "the lambda"), ("functor", "the functor `Smooth`")])
def test_finding_stands_in_the_users_functor(device, tmp_path, step, words):
    result, at = solve(step, device=device, options=["--sarif", tmp_path / "s"]), line(step.upper())
    finding = result.only("kernel-out-of-bounds", at)
    assert finding["message"].startswith(f"{words} at solver.cu:{at} reads") and "`heat`" in finding["message"]
    assert "this is index 32, but the last of 32 elements is 31" in finding["help"]
    assert "Kokkos_StandIn" not in result.stderr and "m_handle" not in result.stderr
    assert finding["stack"][0]["file"].endswith("Kokkos_StandIn.hpp") and finding["kernel"].startswith("Kokkos::")
    (sarif,) = json.loads((tmp_path / "s").read_text())["runs"][0]["results"]
    places = [place["physicalLocation"] for place in sarif["locations"] + sarif["relatedLocations"]]
    assert {place["artifactLocation"]["uri"].rpartition("/")[2] for place in places} == {"solver.cu"}


def test_mistake_in_a_librarys_own_kernel_stands_at_the_users_call(device):
    finding = solve("library-kernel", device=device).only("kernel-out-of-bounds", line("LIBRARY KERNEL"))
    assert line_of("own_code/Kokkos_StandIn.hpp", "// ZERO") in [n["location"].get("line") for n in finding["notes"]]


def test_leak_through_a_library_is_not_blamed_on_a_missing_free():
    assert "cudaFree" not in solve("leak").only("leak", line("KEPT"))["help"]


@pytest.mark.parametrize(("glob", "is_folded"), [("vendor.*", True), ("./vendor.cuh", True), ("ndor.cuh", False)])
def test_library_path_folds_more(glob, is_folded):
    at = line("MARK") if is_folded else line_of("own_code/vendor.cuh", "// VENDOR")
    solve("mark", options=["--library-path", glob]).only("kernel-out-of-bounds", at)


def test_allocation_is_shown_above_its_wrapper(device):
    result = solve("mark", device=device)
    result.only("kernel-out-of-bounds", mentions=["`weights`"])
    assert f"called from solver.cu:{line('WEIGHTS')} in marks: float* weights = device_floats(32);\n" in result.stderr


def test_finding_fits_a_screen_unless_verbose():
    brief, verbose = (solve("deep", options=options).stderr for options in ([], ["--verbose"]))
    lines = brief.partition("\n\n")[0].splitlines()
    assert len(lines) <= 40 and max(map(len, lines)) <= 160 and "`weights` was allocated" in brief, brief
    assert len(re.findall(r"= #\d+ solver.cu:\d+ in descend<", verbose)) == 13


def test_typed_headers_are_offered_once_and_only_where_they_help():
    result = solve("library-copy", "clear", "rent", "download")
    assert ["typed_alternative" in finding for finding in result.findings] == [False, False, True, True]
    assert result.stderr.count("cuvet/arrays.h") == 1


@pytest.mark.parametrize(
    ("known", "new"), [("mark", "mark-too"), ("rent", "tax"), ("clear", "set"), ("lambda", "functor")]
)
def test_generated_suppression_hides_nothing_else(tmp_path, known, new):
    solve(known, options=[f"--gen-suppressions={tmp_path}/known"])
    result = solve(known, new, options=["--suppressions", tmp_path / "known"])
    assert (len(result.findings), result.report["suppressed"]) == (1, 1)
    assert result.findings[0]["message"] == solve(new).findings[0]["message"]


def test_generated_suppressions_survive_an_edit_and_a_rebuild(device, tmp_path):
    solve(*STEPS, device=device, options=[f"--gen-suppressions={tmp_path}/known"])
    for source in solver().parent.glob("*.*p*"):
        shutil.copy(source, tmp_path)
    shutil.copy(solver().parent / "vendor.cuh", tmp_path)
    (tmp_path / "solver.cu").write_text("\n\n" + (solver().parent / "solver.cu").read_text())
    rebuilt = build(tmp_path / "solver.cu", flags=[*DEBUG, "--extended-lambda", "-O1"])
    result = run(rebuilt, *STEPS, device=device, options=["--suppressions", tmp_path / "known"])
    result.assert_clean()
    assert "unused_suppressions" not in result.report


def test_rule_for_a_librarys_innermost_frame_still_matches(tmp_path):
    rule = "kernel-out-of-bounds function:Kokkos::View::{} file:Kokkos_StandIn.hpp innermost\n"
    for function, suppressed in [("get", 1), ("zero", 0)]:
        (tmp_path / "known").write_text(rule.format(function))
        report = solve("lambda", "library-kernel", options=["--suppressions", tmp_path / "known"]).report
        assert report["suppressed"] == suppressed


def test_kernel_list(device, tmp_path):
    options = ["--list-kernels", "--kernel-name-exclude", "mark"]
    result = solve("fixed", "branches", "lambda", "mark", device=device, options=options)
    kernels = {kernel["name"].partition(",")[0]: kernel for kernel in result.report["kernels"]}
    checks = ["barriers", "initialization", "memory", "races"]
    facts = {name: (k["launches"], k["unchecked_launches"], k["checks"]) for name, k in kernels.items() if k["ran"]}
    assert facts == {"branches": (2, 0, checks), "lambda #1 of shift": (1, 0, checks), "mark": (0, 1, [])}
    assert kernels["branches"]["timed_launches"] == 2 and kernels["branches"]["seconds"] > 0
    assert (kernels["mark"]["gaps"], kernels["branches"]["gaps"]) == (["filtered-kernel"], [])
    assert {"idle", "mark_too", "Smooth"} <= set(kernels)
    assert re.search(rf"^ +2 +[\d.]+ m?s  {', '.join(checks)} +branches$", result.stderr, re.MULTILINE), result.stderr
    assert "\n  idle\n" in result.stderr.partition("never ran")[2]

    (tmp_path / "one.json").write_text(json.dumps(result.report))
    (tmp_path / "two.json").write_text(json.dumps(solve("fixed", "mark-too", device=device).report))
    ran, _, never = cuvet("merge", "--list-kernels", *tmp_path.glob("*.json")).stdout.partition("never ran")
    assert "mark_too" in ran and "mark_too" not in never and "idle" in never


def covered(path):
    files = re.findall(r"SF:(.*?)\n(.*?)LF:(\d+)\nLH:(\d+)\nend_of_record", path.read_text(), re.DOTALL)
    counts = {}
    for name, body, found, hit in files:
        lines = {int(number): int(count) for number, count in re.findall(r"DA:(\d+),(\d+)", body)}
        assert (int(found), int(hit)) == (len(lines), sum(map(bool, lines.values())))
        counts[name.rpartition("/")[2]] = lines
    return counts


@pytest.mark.parametrize("checks", ["all", "memory", "none"])
def test_coverage_counts_threads(tmp_path, checks):
    result = solve("fixed", "branches", "lambda", options=["--coverage", tmp_path / "c.info", "--checks", checks])
    counts = covered(tmp_path / "c.info")
    assert set(counts) == {"solver.cu", "idle.cu", "vendor.cuh"} and "device lines ran" in result.stderr
    markers = {"ALL": 80, "SOME": 10, "NONE": 0, "LOOP": 240, "LAMBDA": 31, "FUNCTOR": 0}
    assert {marker: counts["solver.cu"][line(marker)] for marker in markers} == markers
    assert counts["idle.cu"][line_of("own_code/idle.cu", "// IDLE")] == 0


def test_coverage_survives_a_crash_and_needs_the_cpu_device(tmp_path):
    solve("branches", "kill", options=["--coverage", tmp_path / "c.info"])
    assert covered(tmp_path / "c.info")["solver.cu"][line("ALL")] == 80
    assert_refused(cuvet("--device", "gpu", "--coverage", tmp_path / "c.info", solver()), "needs the CPU device")
