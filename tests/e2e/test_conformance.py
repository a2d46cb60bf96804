"""Every instruction form of programs/conformance/forms.txt gives on the CPU device what it gave on a real GPU.

Code for other processors and from the optimizer takes long to make, so those runs take a sample of the forms unless
CUVET_ALL_FORMS is set.
"""

import os
from pathlib import Path

import conformance
import pytest
from harness import run

VARIANTS = {
    "vector": ("lanes", {}, 1),
    "scalar": ("uniform", {}, 1),
    "optimized": ("lanes", {"CUVET_JIT_TIER": "optimized"}, 5),
    "avx2": ("lanes", {"CUVET_JIT_CPU": "x86-64-v3"}, 7),
    "sse2": ("lanes", {"CUVET_JIT_CPU": "x86-64"}, 8),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_forms_match_the_gpu(tmp_path, variant):
    width, env, step = VARIANTS[variant]
    if variant == "avx2" and "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("needs a processor with AVX2")
    step = 1 if "CUVET_ALL_FORMS" in os.environ else step
    dump = tmp_path / "results"
    run(conformance.program(), dump, width, step, options=["--checks", "none"], env=env, timeout=600).assert_clean()
    results = conformance.Results(dump)
    dump.unlink()
    different = []
    for index, (form, expected) in enumerate(zip(conformance.forms(), conformance.recorded(), strict=True)):
        was_run = index // conformance.BATCH % step == 0 and (width == "lanes" or not form.needs_warp)
        if was_run and (checksum := results.checksum(index)) != expected:
            different.append(f"{form.text}: {checksum}")
    assert not different, "\n".join(different)
