"""Every instruction form of programs/conformance/forms.txt gives on the CPU device what it gave on a real GPU."""

import pytest

import conformance
from harness import run


# An old processor takes different code for halves, fused multiply-adds, rounding modes and inverse roots.
@pytest.mark.parametrize(
    ("width", "processor"), [("lanes", None), ("uniform", None), ("lanes", "x86-64")], ids=["vector", "scalar", "sse2"]
)
def test_forms_match_the_gpu(tmp_path, width, processor):
    dump = tmp_path / "results"
    env = {"CUVET_JIT_CPU": processor} if processor else {}
    run(conformance.program(), dump, width, options=["--checks", "none"], env=env, timeout=600).assert_clean()
    results = conformance.Results(dump)
    dump.unlink()
    different = [
        f"{form.text}: {checksum}"
        for index, (form, expected) in enumerate(zip(conformance.forms(), conformance.recorded(), strict=True))
        if (width == "lanes" or not form.needs_warp) and (checksum := results.checksum(index)) != expected
    ]
    assert not different, "\n".join(different)
