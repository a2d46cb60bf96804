"""Uninitialized reads in kernels on a GPU, and the shadow memory that they take."""

import pytest
from harness import DEBUG, STAND_IN, build, line_of, run
from test_initialization import ERRORS, SOURCE, UNINITIALIZED, scenarios

ON_GPU = "initialization/on_gpu.cu"

# Of the CPU device's scenarios, those that a GPU finds too, and what it lists for the others.
FOUND = [
    "downloaded",
    "over_written",
    "replaced",
    "later_index",
    "to_pinned",
    "moved_word",
    "atomic_bits",
    "merged_bits",
    "voted",
    "rows",
    "in_graph",
    "graph_allocation",
]
LISTED = {"passed_on": "assumed-written", "printed": "gpu-unfollowed-memory", "local_byte": "gpu-unfollowed-memory"}

# The severity, the mark of the line, and the words.
MISTAKES = {
    "large_download": ("warning", "large_download", ["copies 640 bytes", "rounded down"]),
    "library_call": ("error", "library_call", ["cublasSnrm2", "wrote it only up to offset 256"]),
    "pieces": ("error", "counted", ["at offset 1020"]),
    "in_graph": ("error", "counted", ["at offset 252"]),
    "halves": ("error", "halves", ["at offset 126", "copied to the host here"]),
    "selected": ("error", "selected", ["at offset 320"]),
    "through_shared": ("error", "through_shared", ["copied to the host here"]),
    "shared_counter": ("error", "shared_counter", ["atomically updates", "shared `count`"]),
    "over_written": ("warning", "over_written", ["shared `slots`", "--device cpu tells whether it is used"]),
}


def program():
    return build(ON_GPU, flags=[*DEBUG, "-w", "-lcublas"])


@pytest.mark.parametrize("name", FOUND)
def test_a_gpu_words_it_as_the_cpu_device_does(name, gpu):
    words = [word for word in ERRORS[name] if not word.startswith("at offset")]
    finding = run(scenarios(), name, device=gpu).only(UNINITIALIZED, line_of(SOURCE, f"{name}:here"), words)
    assert finding["severity"] == "error"


@pytest.mark.parametrize("name", LISTED)
def test_what_a_gpu_does_not_follow_is_counted(name, gpu):
    done = run(scenarios(), name, device=gpu)
    assert not done.errors and done.exempted(LISTED[name])


@pytest.mark.parametrize("flags", ["-O3", pytest.param("-G", marks=pytest.mark.no_stand_in)])
def test_the_twins_of_the_cpu_devices_scenarios_are_clean(flags, gpu):
    run(scenarios(flags), "twins", device=gpu).assert_clean()


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_found(name, gpu):
    severity, mark, words = MISTAKES[name]
    finding = run(program(), name, device=gpu).only(UNINITIALIZED, line_of(ON_GPU, f"{mark}:here"), words)
    assert finding["severity"] == severity


def test_correct_programs_are_clean_and_unchanged(gpu):
    done = run(program(), "twins", device=gpu)
    done.assert_clean()
    assert done.stdout == "done\n"
    assert done.exempted("gpu-shared-pattern") == 1


def test_memory_checks_leave_it_out(gpu):
    run(program(), "pieces", device=gpu, options=["--checks", "memory"]).assert_clean()


def test_an_allocation_without_a_shadow_is_listed(gpu):
    done = run(program(), "pieces", device=gpu, env={"CUVET_SHADOW_MIB": "0"})
    done.assert_clean()
    assert "initialization-shadow-limit" in [entry["id"] for entry in done.unchecked]


def test_shadows_yield_to_the_program():
    """Not on a real GPU, which other tests may be using."""
    done = run(program(), "memory", device=STAND_IN, options=["--device-memory", "1G"])
    done.assert_clean()
    assert done.stdout == "done\n"
    assert "initialization-shadow-limit" in [entry["id"] for entry in done.unchecked]


def test_a_graphs_allocation_counts_as_written_after_unknown_work(device):
    done = run(program(), "unknown_work", device=device, options=["--kernel-name-exclude", "left_out"])
    done.assert_clean()
    assert done.exempted("graph-allocation-contents")
