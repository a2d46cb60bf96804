"""Everyday mistakes in kernels are told in the user's terms, however the kernel is launched and the program ends."""

import signal
import subprocess

import pytest
from harness import DEBUG, STAND_IN, build, line_of, run

EVERYDAY, LAUNCHES, CLUSTERS = "kernels/everyday.cu", "kernels/launches.cu", "kernels/clusters.cu"
OUT_OF_BOUNDS, HOST_POINTER, FREED = "kernel-out-of-bounds", "kernel-host-pointer", "use-after-free"

# scenario: the kind, the marker of the line if it is not the scenario's name, and words of the report
MISTAKES = {
    "wrong-stride": (OUT_OF_BOUNDS, "", ["`turned`", "row length"]),
    "or-guard": (OUT_OF_BOUNDS, "", ["`pixels`", "every dimension"]),
    "row-above": (OUT_OF_BOUNDS, "", ["232 bytes before", "first row"]),
    "small-tile": (OUT_OF_BOUNDS, "", ["`partial`", "256 threads for 128 elements"]),
    "halo": (OUT_OF_BOUNDS, "", ["260-byte shared array `tile`"]),
    "no-dynamic-size": (OUT_OF_BOUNDS, "", ["no dynamic shared memory"]),
    "signed-char": (OUT_OF_BOUNDS, "", ["-61", "`unsigned char`"]),
    "unsigned-wraps": (OUT_OF_BOUNDS, "", ["below zero"]),
    "one-based": (OUT_OF_BOUNDS, "", ["`x`", "count from 0"]),
    "sizeof-member": (OUT_OF_BOUNDS, "", ["50 threads take an element of 20 bytes"]),
    "pitch": (OUT_OF_BOUNDS, "", ["a pitch counts bytes"]),
    "odd-row": ("kernel-misaligned-access", "", ["offset 72"]),
    "odd-halves": (OUT_OF_BOUNDS, "", ["across the end", "`weights`"]),
    "local-stack": (OUT_OF_BOUNDS, "", ["local arrays"]),
    "degree": (OUT_OF_BOUNDS, "", ["`coefficients`", "the last of 5 elements is 4"]),
    "full-queue": (OUT_OF_BOUNDS, "", ["`queue`", "atomic counter"]),
    "symbol-as-argument": (HOST_POINTER, "fill-ones", ["cudaGetSymbolAddress"]),
    "dead-temporary": (FREED, "fill-ones", ["freed here"]),
    "freed-in-stream": (FREED, "fill-ones", ["`scratch`", "cudaFreeAsync"]),
    "last-chunk": (OUT_OF_BOUNDS, "fill-ones", ["`samples`", "leaves 4 elements"]),
    "short-managed": (OUT_OF_BOUNDS, "fill-ones", ["sizeof"]),
    "short-pinned": (OUT_OF_BOUNDS, "fill-ones", ["`staging`"]),
    "pointer-to-pointer": (HOST_POINTER, "fill-ones", ["without `&`"]),
    "captured-vector": (HOST_POINTER, "", ["reads host memory"]),
    "swapped-axes": (OUT_OF_BOUNDS, "", ["`cells`", "order of the coordinates"]),
    "list-end": (OUT_OF_BOUNDS, "", ["end of a list"]),
    "device-memcpy": (OUT_OF_BOUNDS, "", ["`label`"]),
    "table-end": (OUT_OF_BOUNDS, "", ["`batches`"]),
    "per-block": (OUT_OF_BOUNDS, "", ["16 blocks for 15 elements"]),
    "stride-loop": (OUT_OF_BOUNDS, "", ["`<=`"]),
    "negative": ("device-assert", "", ["a variance"]),
    "fetched-function": (OUT_OF_BOUNDS, "set-one", ["`marks`"]),
    "replaced-function": (OUT_OF_BOUNDS, "set-one", ["`marks`"]),
    "stored-function": (OUT_OF_BOUNDS, "set-two", ["`marks`"]),
    "copied-virtuals": (HOST_POINTER, "", ["construct it in device code"]),
    "host-function": (HOST_POINTER, "apply", ["calls a host function"]),
}


def everyday(debug=False):
    return build(EVERYDAY, flags=[*(["-g", "-G"] if debug else DEBUG), "-std=c++17", "--extended-lambda"])


def launches():
    return build(LAUNCHES, flags=[*DEBUG, "-std=c++17", "--default-stream=per-thread", "-lcuda"])


def assert_checked_and_right(result):
    result.assert_clean()
    assert result.stdout == "ok alive\n"
    assert result.report["checked"]["launches"] > 0
    assert not [entry for entry in result.unchecked_but_for_races if "kernel" in entry["what"]]


def judge_everyday(program, scenario, device):
    kind, marker, words = MISTAKES[scenario]
    assert_checked_and_right(run(program, scenario, device=device))
    run(program, scenario, "bad", device=device).only(kind, line_of(EVERYDAY, f"// {marker or scenario}"), words)


@pytest.mark.parametrize("scenario", MISTAKES)
def test_everyday_mistake(scenario, device):
    judge_everyday(everyday(), scenario, device)


@pytest.mark.parametrize(
    "scenario", ["small-tile", "one-based", "local-stack", "degree", "captured-vector", "list-end", "stored-function"]
)
def test_everyday_mistake_in_a_debug_build(scenario, gpu):
    judge_everyday(everyday(debug=True), scenario, gpu)


@pytest.mark.parametrize("checked", ["*choose_steps*", "*apply_chosen*"])
def test_function_pointers_pass_between_checked_and_unchecked_kernels(checked, device):
    result = run(everyday(), "stored-function", device=device, options=["--kernel-name", checked])
    result.assert_clean()
    assert result.stdout == "ok alive\n" and result.report["checked"]["launches"] == 1


@pytest.mark.parametrize(
    ("scenario", "marker"),
    [
        ("driver", "driver"),
        ("driver-packed", "driver"),
        ("library", "library"),
        ("threads", "fill"),
        ("conditional", "fill"),
    ],
)
def test_every_way_to_launch_is_checked(scenario, marker, device):
    assert_checked_and_right(run(launches(), scenario, device=device))
    run(launches(), scenario, "bad", device=device).only(OUT_OF_BOUNDS, line_of(LAUNCHES, f"// {marker}"))


def test_mappings_that_lie_end_to_end_are_one_array(device):
    assert_checked_and_right(run(launches(), "mapped", device=device))


def test_memory_of_another_process_raises_no_alarm(gpu):
    assert_checked_and_right(run(launches(), "other-process", device=gpu))


def test_pageable_memory_is_a_warning_where_the_gpu_reaches_it(gpu):
    result = run(launches(), "pageable", device=gpu)
    finding = result.only(HOST_POINTER, line_of(LAUNCHES, "// fill"))
    assert finding["severity"] == ("warning" if "reaches 1" in result.stdout else "error")
    assert result.stdout.endswith("ok alive\n")


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("_exit", 0),
        ("quick_exit", 0),
        ("abort", 128 + signal.SIGABRT),
        ("crash", 128 + signal.SIGSEGV),
        ("killed-later", 128 + signal.SIGKILL),
    ],
)
def test_finding_survives_an_end_with_no_further_call(ending, status, gpu):
    result = run(launches(), ending, "bad", device=gpu)
    result.only(OUT_OF_BOUNDS, line_of(LAUNCHES, "// fill"), ["`out`"])
    assert result.report["program_status"] == status


def test_launch_that_is_killed_at_once_is_listed(gpu):
    assert [entry["what"] for entry in run(launches(), "killed", "bad", device=gpu).unchecked] == ["1 kernel launch"]
    assert not run(launches(), "_exit", device=gpu).unchecked


@pytest.mark.parametrize("scenario", ["cluster", "bulk-load", "bulk-store", "tensor"])
def test_clusters_and_bulk_copies(scenario, gpu):
    program = build(CLUSTERS, flags=[*DEBUG, "-std=c++17", "-arch=sm_90", "-lcuda"])
    if gpu is not STAND_IN and subprocess.run([program, scenario], capture_output=True).returncode == 77:
        pytest.skip("needs compute capability 9.0")
    assert_checked_and_right(run(program, scenario, device=gpu))
    if scenario != "tensor":
        result = run(program, scenario, "bad", device=gpu)
        result.only(OUT_OF_BOUNDS, line_of(CLUSTERS, f"// {scenario}"))
        assert result.stdout.endswith("alive\n")
