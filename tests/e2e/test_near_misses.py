"""Each row that excuses something has a program that needs it, and a near miss that it must not excuse."""

import functools
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

import pytest
import test_calls
import test_initialization
import test_kernel_causes
import test_library_exemptions
import test_memory_model
import test_pools
import test_stream_flags
from harness import CUVET, DEBUG, build, run

RACE, UNINITIALIZED, MISSING = "data-race", "uninitialized-read", "missing-synchronization"


@dataclass
class Pair:
    kind: str
    excused: Callable  # takes cuvet's options, and gives the run
    near_miss: Callable  # gives its findings


def scenarios(kind, program, excused, near_miss, options=()):
    return Pair(
        kind,
        lambda more: run(program(), *excused, options=[*options, *more]),
        lambda: run(program(), *near_miss, options=options).findings,
    )


def twins(kind, program, name, options=()):
    return scenarios(kind, program, [name, "fixed"], [name], options)


@functools.cache
def mistakes_of(source):
    return run(test_memory_model.program(source), "mistakes").findings


def kernel_twins(exemption, source):
    name = exemption.replace("-", "_")
    return Pair(
        "barrier-divergence" if exemption == "exit-before-barrier" else RACE,
        lambda more: run(test_memory_model.program(source), name, options=more),
        lambda: [finding for finding in mistakes_of(source) if f"kernel `{name}<" in finding["message"]],
    )


def calls(kind, program, excused, near_miss):
    return Pair(
        kind,
        lambda more: test_calls.run_scenario(program, *excused, device="cpu", options=more),
        lambda: test_calls.run_scenario(program, near_miss, device="cpu").findings,
    )


def libraries():
    return build(test_kernel_causes.LIBRARIES, flags=DEBUG)


def in_place():
    return build(test_library_exemptions.IN_PLACE, flags=DEBUG)


def leak_in_library(flags, options=()):
    flags = [*flags, "-shared", "-Xcompiler=-fPIC"]
    library = build(test_library_exemptions.KEEPER, flags=flags, output="libkeeper.so")
    return run(build("linking/linked.c", flags=[library], compiler="gcc"), 64, options=options)


PAIRS = {
    **{exemption: kernel_twins(exemption, source) for exemption, source in test_memory_model.EXEMPTIONS.items()},
    **{
        exemption: twins(UNINITIALIZED, test_initialization.scenarios, name)
        for name, exemption in test_initialization.EXEMPTIONS.items()
    },
    **{
        exemption: scenarios(kind, libraries, [library, "library"], [library, "near-miss"])
        for library, (exemption, kind) in test_kernel_causes.SUPPRESSIONS.items()
    },
    "cub-look-back": scenarios(RACE, in_place, [], ["shifted"]),
    "cub-unused-slots": scenarios(UNINITIALIZED, lambda: build("races/last_tile.cu", flags=DEBUG), ["cub"], []),
    "kernel-signals-host": twins(MISSING, test_stream_flags.program, "flag_not_read"),
    "kernels-synchronize": twins(MISSING, test_stream_flags.program, "other_flag"),
    "failed-call-waits": twins(MISSING, test_stream_flags.program, "failed_query"),
    "copy-between-devices": twins(MISSING, test_stream_flags.program, "other_device", ["--device-count", 2]),
    "linker-table": calls("host-buffer-overrun", "surroundings", [], "linker_table"),
    "reinterpreted-data": calls("element-type-mismatch", "surroundings", [], "reinterpreted_data"),
    "whole-segment": scenarios("use-after-free", test_pools.pools, ["cleared"], ["cleared", "bad"]),
    "leak-after-failure": calls(
        "leak", "causes", ["several_leaks_after_giving_up"], "several_leaks_after_a_failure_of_its_own"
    ),
    "library-leak": Pair("leak", lambda more: leak_in_library([], more), lambda: leak_in_library(["-g"]).findings),
}


def test_every_row_that_excuses_has_a_pair():
    rows = map(str.split, subprocess.check_output([CUVET, "explain", "unchecked"], text=True).splitlines())
    assert {name for name, effect, *_ in rows if effect in ("idiom", "assumption")} == PAIRS.keys()


@pytest.mark.parametrize("exemption", PAIRS)
def test_row_excuses_its_program_and_not_the_near_miss(exemption):
    pair = PAIRS[exemption]
    excused = pair.excused([])
    assert excused.exempted(exemption) and pair.kind not in excused.kinds, excused.stderr
    assert pair.kind in pair.excused(["--strict"]).kinds, "the program does not need the exemption"
    assert pair.kind in [finding["kind"] for finding in pair.near_miss()]
