"""Loops that run far ahead of the device stay checked, and a limit is counted only where it applies."""

import pytest
from harness import DEBUG, build, line_of, run

SOURCE = "host/long_queues.cu"
FAIL = ["--fail-on", "unchecked"]


def scenario(*args, **how):
    return run(build(SOURCE, flags=DEBUG), *args, **how)


@pytest.mark.parametrize(
    ("name", "marker"), [("repeated_launches", "REPEATED"), ("pipeline", "PIPELINE"), ("ring_within_a_page", "RING")]
)
def test_oldest_work_is_still_watched(device, name, marker):
    correct = scenario(name, "fixed", device=device, options=FAIL)
    correct.assert_clean()
    assert len(correct.stderr.splitlines()) <= 2
    if device == "cpu" or name != "repeated_launches":
        scenario(name, device=device).only("missing-synchronization", line_of(SOURCE, f"// {marker}"))


def test_every_row_of_a_graphs_fill_is_compared(device):
    scenario("last_row_in_graph", "fixed", device=device, options=FAIL).assert_clean()
    wrong = scenario("last_row_in_graph", device=device)
    wrong.only("missing-synchronization", mentions=["a fill", "kernel `increment`"])


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("dropped_access", "access-history-limit"),
        ("many_buffers", "protected-range-limit"),
        ("many_rows", "strided-overlap-limit"),
    ],
)
def test_limit_is_counted_only_where_it_could_hide_a_mistake(name, limit):
    assert scenario(name).exempted(limit)
    within = scenario(name, "fixed", options=FAIL)
    within.assert_clean()
    assert not within.exempted(limit)
