"""Values from unwritten memory in kernels, the exemptions for them, and the lifetime and size of a thread's stack."""

import pytest
from harness import DEBUG, build, line_of, run

SOURCE = "initialization/scenarios.cu"
BUILDS = {"-O3": DEBUG, "-G": ["-g", "-G"]}
UNINITIALIZED = "uninitialized-read"

# The words that each error must use. It stands at the line that is marked with its name.
ERRORS = {
    "downloaded": ["at offset 200 of", "copied to the host here"],
    "over_written": ["copied to the host here"],
    "replaced": ["copied to the host here"],
    "passed_on": ["kernel `triple_passed_on`", "copied to the host here"],
    "later_index": ["thread 50 of block 0 of kernel `look_up`"],
    "in_graph": ["copied to the host here"],
    "to_pinned": [],
    "printed": [],
    "shifted_word": ["at offset 196 of"],
    "moved_word": [],
    "byte_tail": [],
    "shared_word": ["shared `words`"],
    "local_byte": ["local array"],
    "atomic_bits": ["atomically updates"],
    "merged_bits": [],
    "voted": [],
    "local_branch": ["local array"],
    "rows": [],
    "member_after_padding": ["reads 2 bytes at offset 2 of"],
    "graph_allocation": ["copied to the host here"],
}
# The exemption that a scenario's twin needs. The scenario's mistake is its near miss.
EXEMPTIONS = {
    "downloaded": "stored-unwritten-result",
    "moved_word": "partly-written-element",
    "atomic_bits": "atomic-bit-fields",
    "merged_bits": "mixed-bits",
    "voted": "unfollowed-value",
    "local_branch": "unused-local-slots",
    "rows": "row-padding",
    "struct_member": "struct-padding",
}


def scenarios(flags="-O3"):
    return build(SOURCE, flags=[*BUILDS[flags], "-w", "-arch=compute_80"])


@pytest.mark.parametrize("flags", BUILDS)
@pytest.mark.parametrize("name", ERRORS)
def test_an_unwritten_value_is_an_error_at_its_first_load(name, flags):
    finding = run(scenarios(flags), name).only(UNINITIALIZED, line_of(SOURCE, f"{name}:here"), ERRORS[name])
    assert finding["severity"] == "error"


@pytest.mark.parametrize("flags", BUILDS)
def test_an_unwritten_member_is_not_taken_for_a_partly_written_element(flags):
    finding = run(scenarios(flags), "struct_member").only(UNINITIALIZED, mentions=["reads 2 bytes at offset 2 of"])
    assert finding["severity"] == "error"


@pytest.mark.parametrize(("flags", "tier"), [("-O3", "quick"), ("-O3", "optimized"), ("-G", "quick")])
def test_the_correct_twins_are_clean(flags, tier):
    done = run(scenarios(flags), "twins", env={"CUVET_JIT_TIER": tier})
    done.assert_clean()
    assert done.stdout.endswith("done\n")


@pytest.mark.parametrize("name", EXEMPTIONS)
def test_an_exemption_is_counted_and_strict_reports_what_it_excuses(name):
    assert run(scenarios(), name, "fixed").exempted(EXEMPTIONS[name])
    assert UNINITIALIZED in run(scenarios(), name, "fixed", options=["--strict"]).kinds


def test_what_is_not_followed_is_counted():
    assert run(scenarios(), "matrix").exempted("unfollowed-value")
    run(scenarios(), "matrix", options=["--strict"]).only(UNINITIALIZED)
    assert run(scenarios(), "to_pinned", "fixed").exempted("untracked-pinned-memory")
    assert run(scenarios(), "texture").exempted("texture-reads")
    assert run(scenarios(), "heap").exempted("unwritten-heap-bytes")
    assert not run(scenarios(), "heap", "fixed").exempted("unwritten-heap-bytes")


@pytest.mark.parametrize("name", ["last_element", "wrong_stride", "missing_rows"])
def test_missing_results_are_not_taken_for_padding(name):
    finding = run(scenarios(), name).only(UNINITIALIZED, line_of(SOURCE, "gaps:here"))
    assert finding["severity"] == "warning"


def test_cub_unused_slots_does_not_cover_a_functors_own_array():
    source = "initialization/functor.cu"
    program = build(source, flags=DEBUG)
    run(program).only(UNINITIALIZED, line_of(source, "FAULT"), ["local array"])
    done = run(program, "fixed")
    done.assert_clean()
    assert done.stdout == "ok\n"


@pytest.mark.parametrize("flags", BUILDS)
@pytest.mark.parametrize("name", ["returned", "returned_from_recursion"])
def test_a_local_array_ends_with_its_function(name, flags):
    run(scenarios(flags), name).only("use-after-free", line_of(SOURCE, f"{name}:here"), ["has returned"])


@pytest.mark.parametrize("flags", BUILDS)
def test_a_gpu_finds_the_locals_of_a_call_that_has_returned(flags, gpu):
    program = scenarios(flags)
    words = ["`make_table` that has returned"]
    run(program, "returned", device=gpu).only("use-after-free", line_of(SOURCE, "returned:here"), words)
    for name in ("returned", "returned_union"):
        done = run(program, name, "fixed", device=gpu)
        done.assert_clean()
        assert not done.exempted("gpu-local-lifetimes")


def test_a_gpu_lists_the_locals_of_recursive_calls(gpu):
    done = run(scenarios(), "returned_from_recursion", "fixed", device=gpu)
    done.assert_clean()
    assert done.exempted("gpu-local-lifetimes")


def test_recursion_counts_the_registers_that_each_call_saves():
    errors = run(scenarios(), "too_deep").errors
    assert [(error["kind"], error["location"]["line"]) for error in errors] == [
        ("stack-overflow", line_of(SOURCE, "too_deep:here"))
    ]
