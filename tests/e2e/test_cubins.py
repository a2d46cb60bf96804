"""Kernels that come as machine code with their PTX inside: built by nvcc with -lineinfo or -G, or at run time."""

import pytest
from harness import CACHE, DEBUG, STAND_IN, build, line_of, run

INLINED = "cubins/inlined.cu"
OUT_OF_BOUNDS = "kernel-out-of-bounds"


def machine_code(device):
    """The flags for a binary that holds only machine code for that device."""
    return ["-arch=native"] if device == "gpu" and device is not STAND_IN else ["-gencode=arch=compute_80,code=sm_80"]


def lines_in(finding):
    return [part["location"].get("line") for part in [finding, *finding["notes"]] if "location" in part]


@pytest.mark.parametrize("flags", [["-lineinfo"], ["-lineinfo", "-Xfatbin=-compress-all"], ["-G"]], ids=" ".join)
def test_line_and_inlined_calls_come_from_the_cubin(device, flags):
    program = build(INLINED, flags=["-g", *flags, *machine_code(device)])
    correct = run(program, device=device)
    correct.assert_clean()
    assert correct.stdout == "ok\n" and not correct.unchecked_but_for_races
    finding = run(program, "bad", device=device).only(OUT_OF_BOUNDS, line_of(INLINED, "LOAD"), ["`values`", "`both`"])
    assert {line_of(INLINED, "SECOND"), line_of(INLINED, "CALL")} <= set(lines_in(finding))


def test_units_of_a_device_link_come_from_their_cubins(device):
    program = build("kernels/two_units.cu", "kernels/other_unit.cu", flags=[*DEBUG, "-rdc=true", *machine_code(device)])
    assert run(program, device=device).stdout == "ok\n"
    finding = run(program, "bad", device=device).only(OUT_OF_BOUNDS, line_of("kernels/other_unit.cu", "table[index]"))
    assert finding["location"]["file"].endswith("other_unit.cu")


def compiler_program(binding="lazy"):
    flags = ["-g", "-std=c++20", "-cudart=none", f"-Xlinker=-z,{binding}", "-lcuda", "-lnvrtc", "-lnvJitLink", "-ldl"]
    return build("cubins/compiled_at_run_time.cpp", flags=flags)


@pytest.mark.parametrize("way", ["nvrtc", "dlsym", "link-ptx", "link-lto", "file"])
def test_code_compiled_at_run_time_needs_no_flag(device, way):
    correct = run(compiler_program(), way, device=device)
    correct.assert_clean()
    assert correct.stdout == "ok\n"
    faulty = run(compiler_program(), way, "bad", device=device)
    finding = faulty.only(OUT_OF_BOUNDS, 3, ["`filled`"])
    assert finding["location"]["file"].endswith("fill.cu") and 6 in lines_in(finding)
    assert "3 |   out[i] = i;" in faulty.stderr


def test_compilers_that_are_bound_at_start_need_no_flag():
    run(compiler_program("now"), "link-lto", "bad").only(OUT_OF_BOUNDS, 3)


def test_source_that_cupy_deletes_is_quoted_from_its_cache():
    result = run(compiler_program(), "like-cupy", "bad")
    result.only(OUT_OF_BOUNDS, 3)
    assert "3 |   out[i] = i;" in result.stderr


def test_ptx_past_a_limit_is_refused_with_that_limit():
    result = run(compiler_program(), "nested")
    assert result.status == 125 and "nesting is over cuvet's limit of 128" in result.stderr


def test_cubin_that_is_cut_short_is_an_invalid_image():
    assert run(compiler_program(), "damaged").stdout == "status 200\n"


@pytest.mark.parametrize("variable", ["CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "PYTORCH_KERNEL_CACHE_PATH"])
def test_frameworks_get_caches_apart_from_the_users(variable, tmp_path):
    result = run("sh", "-c", f'test -d "${variable}" && echo "${variable}"', env={variable: str(tmp_path)})
    assert result.stdout.startswith(str(CACHE / "kernels"))
