"""printf, assert, the device heap, tensor-core fragments, asynchronous copies and mbarriers."""

import pytest
from harness import DEBUG, build, line_of, run

SOURCE = "operations/operations.cu"

PRINTED = """launched
-1     2|ff   |010 z -3 -1099511627776 ffffffffffffffff 7
1.500000 1.23e+04     0.25 +9 % (nil) text|     r|l     |abc
   7|%.*f
lane 1
lane 9
lane 17
lane 25
ok
"""


@pytest.fixture(scope="module")
def program():
    return build(SOURCE, flags=[*DEBUG, "-arch=compute_90"])


def test_printf_follows_the_hosts_own_output(program):
    done = run(program, "print")
    done.assert_clean()
    assert done.stdout == PRINTED


@pytest.mark.parametrize("scenario", ["assertion", "heap", "fragments", "tiles", "copies", "barriers"])
def test_correct_use_gives_right_results(program, scenario):
    done = run(program, scenario)
    done.assert_clean()
    assert done.stdout == "ok\n"


@pytest.mark.parametrize(
    ("scenario", "kind", "marker"),
    [
        ("assertion", "device-assert", "ASSERT"),
        ("heap", "double-free", "FREE-AGAIN"),
        ("fragments", "kernel-out-of-bounds", "LOAD-FRAGMENT"),
        ("copies", "kernel-out-of-bounds", "COPY"),
    ],
)
def test_mistake_is_reported_at_its_line(program, scenario, kind, marker):
    run(program, scenario, "faulty").only(kind, line_of(SOURCE, marker))
