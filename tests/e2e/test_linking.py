"""Ways to reach CUDA: static runtimes in libraries, dlopen, by path, and unchecked libraries."""

import subprocess

import pytest
from harness import CANNOT_RUN, DEBUG, TOOLKIT_LIBRARIES, build, host_program, line_of, run

COPY_LINE = line_of("linking/plugin.cu", "// COPY")


def plugin():
    return build("linking/plugin.cu", flags=[*DEBUG, "-shared", "-Xcompiler", "-fPIC"], output="libplugin.so")


def loader():
    return build("linking/loader.c", flags=["-g", "-ldl"], compiler="gcc")


def libraries():
    return host_program("linking/libraries.cpp", "-lcufft", "-lcublas")


def test_static_runtime_of_a_library_is_patched_before_its_constructors(device):
    program = build("linking/linked.c", flags=["-g", plugin()], compiler="gcc")
    correct = run(program, 4, device=device)
    correct.assert_clean()
    assert correct.stdout == "3\n"
    run(program, 5, device=device).only("device-buffer-overrun", COPY_LINE, ["table.d_values"])


def test_library_is_patched_each_time_it_is_loaded(device):
    correct = run(loader(), plugin(), 4, device=device, timeout=30)
    correct.assert_clean()
    assert correct.stdout == "3\n3\n"
    run(loader(), plugin(), 5, device=device, timeout=30).only("device-buffer-overrun", COPY_LINE)


@pytest.mark.no_stand_in(reason="NVIDIA's runtime needs the driver's private tables")
def test_stripped_library_is_checked_on_a_gpu_and_refused_on_the_cpu(device, tmp_path):
    stripped = tmp_path / "libstripped.so"
    subprocess.run(["strip", "-o", stripped, plugin()], check=True)
    result = run(loader(), stripped, 4, device=device)
    assert (result.status, result.findings) == (0 if device == "gpu" else CANNOT_RUN, [])
    if device == "gpu":
        run(loader(), stripped, 5, device=device).only("device-buffer-overrun")
    else:
        assert "libstripped.so" in result.stderr and "-cudart shared" in result.stderr


def test_runtime_that_is_loaded_by_path_is_redirected():
    program = build("linking/by_path.c", flags=["-g", "-ldl"], compiler="gcc")
    runtime = next(TOOLKIT_LIBRARIES.glob("libcudart.so.1?"))
    run(program, runtime).only("double-free", line_of("linking/by_path.c", "// AGAIN"))


@pytest.mark.no_stand_in(reason="the program's path leads to NVIDIA's cuFFT")
def test_library_that_the_program_finds_by_its_own_path_is_checked(device):
    result = run(libraries(), "transform", device=device)
    result.assert_clean()
    assert (result.stdout, result.unchecked) == ("8\n", [])


def test_function_that_the_cpu_device_lacks_names_itself():
    result = run(libraries(), "missing")
    assert result.status == CANNOT_RUN and "`cudaGraphicsUnregisterResource`" in result.stderr


def test_failure_of_a_forwarded_function_is_an_api_error(device):
    line = line_of("linking/libraries.cpp", "// FAILING")
    run(libraries(), "failing", device=device).only("api-error", line, ["cudaErrorInvalidDevice"])


def test_driver_function_that_is_asked_for_by_name_is_checked(device):
    line = line_of("linking/libraries.cpp", "// DRIVER")
    run(libraries(), "driver_function", device=device).only("device-buffer-overrun", line, ["24", "16"])


def test_curand_writes_what_it_is_asked_for(device):
    program = host_program("linking/random.cpp", "-lcurand", "-lcublas")
    correct = run(program, 64, device=device)
    correct.assert_clean()
    assert not correct.unchecked
    run(program, 256, device=device).only("device-buffer-overrun", line_of("linking/random.cpp", "// GENERATE"))
    run(program, 16, device=device).only("uninitialized-read", line_of("linking/random.cpp", "// SUM"))
