"""Mistakes in calls, each with its correct twin; tests/programs/calls/scenario.h gives the format."""

import re
import shutil
import sys
from dataclasses import dataclass

import pytest
from harness import DEBUG, PROGRAMS, build, compile_in, line_of, run

LIBRARIES = {
    "runtime": [],
    "libraries": ["-lcublas", "-lcuda"],
    "surroundings": ["-lcublas"],
    "lifetimes": ["-lcuda"],
    "causes": ["-lcublas"],
    "dense": ["-lcufft", "-lcusolver"],
}
EXPECTATION = re.compile(r"// ([a-z]+(?:-[a-z]+)+|leak)(?: at (\w+))?: (.*)")
# The call goes ahead after its warning, and whether it then faults depends on the kernel that cuBLAS picks.
MAY_FAULT = {"small_batch_is_misaligned"}
TWO_DEVICES = {"matrix_on_other_device"}


@dataclass
class Mistake:
    program: str
    name: str
    kind: str
    line: int
    words: list[str]


def mistakes_in(program):
    source = f"calls/{program}.cu"
    name = ""
    for number, text in enumerate((PROGRAMS / source).read_text().splitlines(), 1):
        if opening := re.match(r"SCENARIO\((\w+)\)", text):
            name = opening[1]
        if found := EXPECTATION.search(text):
            line = line_of(source, f"// {found[2]}") if found[2] else number
            yield Mistake(program, name, found[1], line, found[3].split(" | "))


MISTAKES = [mistake for program in LIBRARIES for mistake in mistakes_in(program)]
each_mistake = pytest.mark.parametrize("mistake", MISTAKES, ids=[mistake.name for mistake in MISTAKES])


def run_scenario(program, *args, device, flags=DEBUG, options=()):
    options = [*options, "--device-count", 2] if device == "cpu" else options
    binary = build(f"calls/{program}.cu", flags=[*flags, "-w", *LIBRARIES[program]])
    return run(binary, *args, device=device, options=options)


def test_every_faulty_scenario_states_its_finding():
    for program in LIBRARIES:
        names = re.findall(
            r"^SCENARIO\((?!clean_|several_)(\w+)\)", (PROGRAMS / f"calls/{program}.cu").read_text(), re.M
        )
        assert names == [mistake.name for mistake in mistakes_in(program)]


@each_mistake
def test_mistake_gets_one_report_that_names_its_cause(mistake, device):
    if device == "gpu" and mistake.name in TWO_DEVICES:
        pytest.skip("needs two devices")
    result = run_scenario(mistake.program, mistake.name, device=device)
    if device == "gpu" and mistake.name in MAY_FAULT and result.kinds[1:] == ["kernel-misaligned-access"]:
        del result.report["findings"][1]
    result.only(mistake.kind, mistake.line, mistake.words)


OPTIMISED = [*DEBUG, "-O2", "--default-stream", "per-thread", "-cudart", "shared"]


@pytest.mark.parametrize("mistake", list(mistakes_in("runtime")), ids=lambda mistake: mistake.name)
def test_mistake_is_found_in_optimised_code(mistake, device):
    run_scenario(mistake.program, mistake.name, device=device, flags=OPTIMISED).only(mistake.kind)


@pytest.mark.parametrize(
    ("program", "flags"),
    [
        ("runtime", DEBUG),
        ("runtime", OPTIMISED),
        ("runtime", ["-O1"]),
        ("libraries", DEBUG),
        ("surroundings", DEBUG),
        ("lifetimes", DEBUG),
        ("causes", DEBUG),
    ],
    ids=["runtime", "optimised", "no-debug-information", "libraries", "surroundings", "lifetimes", "causes"],
)
def test_correct_twins_are_silent(program, flags, device):
    result = run_scenario(program, device=device, flags=flags)
    result.assert_clean()
    assert result.stdout == "ok\n"


@pytest.mark.parametrize("mistake", list(mistakes_in("surroundings")), ids=lambda mistake: mistake.name)
def test_only_a_guess_is_a_warning_and_its_call_is_made(mistake):
    result = run_scenario(mistake.program, mistake.name, device="cpu")
    assert result.stdout == "ok\n"
    assert (result.status == 0) == mistake.name.startswith("guess_"), result.stderr


@pytest.mark.parametrize("exemption", ["linker-table", "reinterpreted-data", "typed-views"])
def test_exemption_is_counted_and_spares_its_near_miss(exemption):
    assert run_scenario("surroundings", device="cpu").exempted(exemption)
    near_miss = run_scenario("surroundings", exemption.replace("-", "_"), device="cpu")
    assert near_miss.errors and not near_miss.exempted(exemption)


def test_strict_reports_what_the_exemptions_excuse():
    result = run_scenario("surroundings", device="cpu", options=["--strict"])
    assert result.findings
    assert not any(map(result.exempted, ["linker-table", "reinterpreted-data"]))


def test_literals_and_temporaries_are_not_listed():
    result = run_scenario("surroundings", "clean_literal_and_temporary", device="cpu")
    assert result.unchecked == [] and result.exempted("unsized-stack-buffer")


@pytest.mark.parametrize(
    ("scenario", "kinds"),
    [
        ("unwritten_then_overrun", ["uninitialized-read", "kernel-out-of-bounds"]),
        ("overrun_then_leak", ["device-buffer-overrun", "leak"]),
        ("wrong_free_then_overrun", ["invalid-free", "kernel-out-of-bounds"]),
        ("short_allocation", ["device-buffer-overrun"]),
    ],
)
def test_finding_hides_only_its_own_consequences(scenario, kinds):
    assert run_scenario("surroundings", f"several_{scenario}", device="cpu").kinds == kinds


def test_refused_copy_hides_only_what_depends_on_it(device):
    result = run_scenario("causes", "several_refused_copy_then_unrelated_overrun", device=device)
    assert result.kinds == ["host-buffer-overrun", "kernel-out-of-bounds"]


def test_pointer_that_is_allocated_by_value_gets_one_error(device):
    result = run_scenario("causes", "several_uses_of_a_pointer_allocated_by_value", device=device)
    assert [error["kind"] for error in result.errors] == ["invalid-argument"]


def test_refused_shared_limit_is_blamed_for_the_launches_that_needed_it(device):
    warning, refused, retried = run_scenario("causes", "several_shared_limit_is_refused", device=device).findings
    lines = [part["location"]["line"] for part in (warning, refused, refused["notes"][0], retried)]
    marks = ["TOO-MUCH", "TOO-MUCH", "AFTER-REFUSAL", "AFTER-RETRY"]
    assert lines == [line_of("calls/causes.cu", f"// {mark}") for mark in marks]
    assert (warning["severity"], refused["severity"]) == ("warning", "error")
    assert "this device allows at most" in refused["message"] and "its limit is 50000" in retried["message"]


def test_leak_is_excused_only_after_giving_up_on_an_error(device):
    gave_up = run_scenario("causes", "several_leaks_after_giving_up", device=device)
    assert (gave_up.kinds, gave_up.exempted("leak-after-failure")) == (["kernel-out-of-bounds"], 1)
    strict = run_scenario("causes", "several_leaks_after_giving_up", device=device, options=["--strict"])
    assert strict.kinds == ["kernel-out-of-bounds", "leak"]
    assert run_scenario("causes", "several_leaks_after_a_failure_of_its_own", device=device).kinds == ["leak"]


def test_free_after_shutdown_is_reported_only_if_it_ends_the_program(device):
    program = build("calls/late.cu", flags=DEBUG)
    for reaction, end in (("exit", "exited with status 3"), ("throw", "aborted")):
        run(program, reaction, device=device).only("api-error", line_of("calls/late.cu", "// FREE"), [end])
    for harmless in ("ignore", "fail"):
        result = run(program, harmless, device=device)
        assert (result.kinds, result.stdout) == ([], "cudaErrorCudartUnloading\n")
    younger = run(program, "younger", device=device)
    younger.assert_clean()
    assert younger.stdout.split() == ["cudaSuccess", "cudaErrorCudartUnloading"]


def test_split_debug_information_is_read_or_named(tmp_path):
    shutil.copy(PROGRAMS / "calls/split.cpp", tmp_path)
    compile_in(tmp_path, ["nvcc", "-c", "-g", "-Xcompiler", "-gsplit-dwarf", "split.cpp"])
    compile_in(tmp_path, ["nvcc", "split.o", "-o", "split"])
    run(tmp_path / "split").only("host-buffer-overrun", line_of("calls/split.cpp", "// FAULT"), ["`small`"])
    (tmp_path / "split.dwo").unlink()
    without = run(tmp_path / "split")
    assert any(".dwo" in entry["why"] for entry in without.unchecked) and "split-debug-info" in without.stderr


def test_what_is_known_only_in_part_is_counted(device):
    twins = run_scenario("lifetimes", device=device)
    for exemption in ("graph-allocation-order", "red-zone-limit", "quarantine-limit"):
        assert twins.exempted(exemption), exemption
    loaded = run_scenario("lifetimes", "clean_but_for_handle_in_memory", device=device)
    if device == "cpu":
        loaded.only("use-after-free", mentions=["texture"])
    else:
        assert loaded.exempted("gpu-texture-handles")


@pytest.mark.parametrize(("flags", "excused"), [([], True), (["-g"], False)])
def test_leak_is_excused_only_in_a_library_without_lines(flags, excused):
    library = build(
        "calls/cache.cpp", flags=[*flags, "-shared", "-Xcompiler", "-fPIC", "-cudart", "shared"], output="libcache.so"
    )
    command = [sys.executable, "-c", f"import ctypes; ctypes.CDLL('{library}').fill_cache()"]
    assert run(*command, options=["--strict"]).kinds == ["leak"]
    result = run(*command)
    assert (result.exempted("library-leak"), result.kinds) == ((1, []) if excused else (0, ["leak"]))


def run_optimised(*args, device="cpu"):
    return run(build("calls/optimised.cu", flags=[*DEBUG, "-O2"]), *args, device=device)


def test_overrun_in_a_shared_slot_names_the_variable_in_scope(device):
    result = run_optimised("past_both_variables_of_a_slot", device=device)
    finding = result.only("host-buffer-overrun", line_of("calls/optimised.cu", "// SLOT"), ["gave `large` the same"])
    assert "`small`, which has only 40 bytes" in finding["message"]


def test_overrun_that_a_shared_slot_hides_is_listed(device):
    result = run_optimised("past_one_variable_of_a_slot", device=device)
    result.assert_clean()
    assert any("`small`" in entry["why"] and "-fstack-reuse=none" in entry["why"] for entry in result.unchecked)
    twins = run_optimised(device=device)
    twins.assert_clean()
    assert not any("slot" in entry["what"] for entry in twins.unchecked)


def test_variable_length_array_ends_before_the_next_variable(device):
    result = run_optimised("variable_length_array", device=device)
    result.only("host-buffer-overrun", line_of("calls/optimised.cu", "// VARIABLE"), ["`samples`"])


def test_fill_counted_in_elements_is_named_for_a_kernels_read():
    finding = run_optimised("fill_counted_in_elements").only("uninitialized-read", mentions=["64 * 4 = 256"])
    assert line_of("calls/optimised.cu", "// FILL") in [
        note.get("location", {}).get("line") for note in finding["notes"]
    ]


@pytest.mark.parametrize(("flags", "listed"), [(DEBUG, False), (["-O1"], True)])
def test_types_that_need_debug_information_are_listed(flags, listed, device):
    result = run_scenario("libraries", device=device, flags=flags)
    result.assert_clean()
    assert any("types" in entry["what"] and "-g" in entry["why"] for entry in result.unchecked) == listed
