"""--launch-skip, --launch-count and --launches-per-kernel."""

import pytest
from harness import run
from test_gpu_initialization import program

UNWRITTEN, OVERRUN = "uninitialized-read", "kernel-out-of-bounds"


@pytest.mark.parametrize(
    ("options", "kinds", "listed"),
    [
        ("--launch-count 0", [UNWRITTEN, OVERRUN], {}),
        ("--launch-skip 2 --launch-count 1", [UNWRITTEN], {"skipped-launch": 4}),
        ("-s 3", [OVERRUN], {"skipped-launch": 3}),
        ("-c 2", [], {"skipped-launch": 3}),
        ("--kernel-name count_positive --launch-skip 2", [OVERRUN], {"skipped-launch": 2}),
        ("--launches-per-kernel 1", [OVERRUN], {"repeated-launch": 3}),
        ("--launches-per-kernel 2", [UNWRITTEN, OVERRUN], {"repeated-launch": 1}),
    ],
)
def test_the_options_choose_launches(options, kinds, listed, device):
    done = run(program(), "five_launches", device=device, options=options.split())
    assert done.kinds == kinds, done.stderr
    assert {entry["id"]: entry["count"] for entry in done.unchecked if entry["id"].endswith("-launch")} == listed
