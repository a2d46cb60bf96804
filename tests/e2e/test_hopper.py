"""What the CPU device does for compute capability 9.0: clusters, bulk copies and tensor maps.

The files in `programs/hopper/recorded` are the programs' plain output on an NVIDIA H200 (driver 580).
"""

import pytest
from harness import CANNOT_RUN, DEBUG, PROGRAMS, build, line_of, run

CLUSTERS, TENSORS = "hopper/clusters.cu", "hopper/tensors.cu"
FLAGS = {
    "clusters": [*DEBUG, "-w", "-arch=compute_90", "-lcuda"],
    "tensors": [*DEBUG, "-std=c++20", "-gencode", "arch=compute_90a,code=compute_90a", "-lcuda"],
}
UNCHECKED = ["--checks", "none"]


def program(name):
    return build(f"hopper/{name}.cu", flags=FLAGS[name])


def recorded(name, scenario):
    return (PROGRAMS / f"hopper/recorded/{name}.{scenario}.txt").read_text()


@pytest.mark.parametrize(
    ("name", "scenario"),
    [("clusters", "results"), ("tensors", "tiles"), ("tensors", "columns"), ("tensors", "interleaved")],
)
def test_results_equal_a_gpus(name, scenario):
    result = run(program(name), scenario)
    result.assert_clean()
    assert result.stdout.splitlines() == recorded(name, scenario).splitlines()


def test_optimized_clusters_on_one_core_agree():
    options, env = ["--threads", 1, "--checks", "memory"], {"CUVET_JIT_TIER": "optimized"}
    result = run(program("clusters"), "results", options=options, env=env)
    result.assert_clean()
    assert result.stdout == recorded("clusters", "results")


@pytest.mark.parametrize("name", FLAGS)
def test_status_codes_equal_a_gpus(name):
    result = run(program(name), "statuses", options=UNCHECKED)
    assert result.stdout.splitlines() == recorded(name, "statuses").splitlines()


@pytest.mark.parametrize(
    ("scenario", "kind", "words"),
    [
        ("overrun", "kernel-out-of-bounds", "384-byte shared array `slots`"),
        ("no_such_rank", "kernel-out-of-bounds", "block of rank 4, but its cluster has 4 blocks"),
        ("early_exit", "use-after-free", "may have exited"),
    ],
)
def test_another_blocks_shared_memory_is_checked(scenario, kind, words):
    run(program("clusters"), "correct").assert_clean()
    run(program("clusters"), scenario).only(kind, line_of(CLUSTERS, "REMOTE"), [words])


def lines_in(finding):
    return {part["location"].get("line") for part in [finding, *finding["notes"]] if "location" in part}


@pytest.mark.parametrize(
    ("scenario", "kind", "markers"),
    [
        ("block_barrier", "data-race", ["GIVE", "TAKE"]),
        ("before_wait", "data-race", ["GIVE", "TAKE"]),
        ("unwritten", "uninitialized-read", ["TAKE"]),
        ("other_cluster", "data-race", ["GIVE", "FAR"]),
        ("no_wait", "data-race", ["LETTER"]),
    ],
)
def test_order_within_a_cluster_is_checked(scenario, kind, markers):
    correct = run(program("clusters"), "swap")
    correct.assert_clean()
    assert not correct.unchecked_but_for_races
    finding = run(program("clusters"), scenario).only(kind)
    assert lines_in(finding) >= {line_of(CLUSTERS, marker) for marker in markers}


def test_grid_that_is_no_multiple_of_its_cluster_is_named():
    run(program("clusters"), "ragged_grid").only("invalid-argument", mentions=["8 x 1 x 1", "cluster of 3 x 1 x 1"])


def test_deadlock_in_a_cluster_names_each_place():
    finding = run(program("clusters"), "deadlock").only("barrier-divergence", mentions=["can never finish"])
    assert lines_in(finding) >= {line_of(CLUSTERS, "ALONE"), line_of(CLUSTERS, "FOR-ALL")}


@pytest.mark.parametrize(
    ("scenario", "kind", "words"),
    [
        ("short_tensor", "kernel-out-of-bounds", "2860-byte allocation"),
        ("short_box", "kernel-out-of-bounds", "shared array `box`"),
        ("misaligned_box", "kernel-misaligned-access", "misaligned"),
        ("odd_coordinate", "device-assert", "multiple of 16 bytes"),
        ("negative_store", "device-assert", "negative coordinate"),
        ("wrong_rank", "device-assert", "number of dimensions"),
        ("wrong_mode", "device-assert", "another mode"),
    ],
)
def test_faulty_tensor_copy_is_named(scenario, kind, words):
    result = run(program("tensors"), scenario)
    result.only(kind, mentions=[words])
    if kind != "kernel-out-of-bounds":
        assert result.stdout == recorded("tensors", scenario)


def test_tensor_copy_may_reach_the_very_end():
    result = run(program("tensors"), "fits")
    result.assert_clean()
    assert result.stdout == recorded("tensors", "fits")


def test_compute_capability_follows_the_program_unless_it_is_given():
    older = build("hopper/capability.cu", flags=["-arch=compute_80"])
    assert run(older).stdout == "8.0 without clusters\n"
    assert run(older, options=["--compute-capability", "9.0"]).stdout == "9.0 with clusters\n"
    assert run(older, "launch", options=["--compute-capability", "9.0"]).status == 0
    refused = run(older, "launch")
    assert refused.status == CANNOT_RUN
    assert "--compute-capability 9.0" in refused.stderr
    assert run(program("clusters"), "statuses", options=[*UNCHECKED, "--compute-capability", "8.0"]).stdout.startswith(
        "device.major * 10 + device.minor -> 80\n"
    )
