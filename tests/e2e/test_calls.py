"""Mistakes in calls, each with its correct twin; tests/programs/calls/scenario.h gives the format."""

import re
from dataclasses import dataclass

import pytest
from harness import DEBUG, PROGRAMS, build, line_of, run

LIBRARIES = {"runtime": [], "libraries": ["-lcublas", "-lcuda"]}
EXPECTATION = re.compile(r"// ([a-z]+(?:-[a-z]+)+|leak)(?: at (\w+))?: (.*)")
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


def run_scenario(program, *args, device, flags=DEBUG):
    options = ["--device-count", 2] if device == "cpu" else []
    binary = build(f"calls/{program}.cu", flags=[*flags, "-w", *LIBRARIES[program]])
    return run(binary, *args, device=device, options=options)


def test_every_faulty_scenario_states_its_finding():
    for program in LIBRARIES:
        names = re.findall(r"^SCENARIO\((?!clean_)(\w+)\)", (PROGRAMS / f"calls/{program}.cu").read_text(), re.M)
        assert names == [mistake.name for mistake in mistakes_in(program)]


@each_mistake
def test_mistake_gets_one_report_that_names_its_cause(mistake, device):
    if device == "gpu" and mistake.name in TWO_DEVICES:
        pytest.skip("needs two devices")
    run_scenario(mistake.program, mistake.name, device=device).only(mistake.kind, mistake.line, mistake.words)


OPTIMISED = [*DEBUG, "-O2", "--default-stream", "per-thread", "-cudart", "shared"]


@pytest.mark.parametrize("mistake", list(mistakes_in("runtime")), ids=lambda mistake: mistake.name)
def test_mistake_is_found_in_optimised_code(mistake, device):
    run_scenario(mistake.program, mistake.name, device=device, flags=OPTIMISED).only(mistake.kind)


@pytest.mark.parametrize(
    ("program", "flags"),
    [("runtime", DEBUG), ("runtime", OPTIMISED), ("runtime", ["-O1"]), ("libraries", DEBUG)],
    ids=["runtime", "optimised", "no-debug-information", "libraries"],
)
def test_correct_twins_are_silent(program, flags, device):
    result = run_scenario(program, device=device, flags=flags)
    result.assert_clean()
    assert result.stdout == "ok\n"


@pytest.mark.gpu
def test_buffer_that_an_unchecked_library_fills_raises_no_alarm():
    result = run(build("calls/fft_then_blas.cu", flags=[*DEBUG, "-lcublas", "-lcufft"]), device="gpu")
    result.assert_clean()
    assert result.stdout == "ok\n"
    assert any("cufft" in entry["what"].lower() for entry in result.unchecked), result.stderr
