"""What a pool hands out, and what a program maps, has its own bounds, lifetime, initialization and permissions."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import DEBUG, PROGRAMS, ROOT, build, environment_for, line_of, run, wording

POOLS, TENSORS, ARRAYS = "pools/pools.cu", "pools/tensors.py", "pools/arrays.py"
OUT_OF_BOUNDS, FREED, OVERRUN = "kernel-out-of-bounds", "use-after-free", "device-buffer-overrun"
INCLUDE = f"-I{ROOT / 'include'}"

# scenario: the kind, the marker of its line, and words of the report
MISTAKES = {
    "overrun": (OUT_OF_BOUNDS, "fill", ["just past the end of the 256-byte allocation `first`", "lands in `second`"]),
    "loaded-overrun": (OUT_OF_BOUNDS, "table", ["`first`"]),
    "copy": (OVERRUN, "copy", ["`first`", "only 256 bytes"]),
    "blas": (OVERRUN, "blas", ["`first`"]),
    "reset": (FREED, "fill", ["`second`", "cuvet_pool_reset"]),
    "unwritten": ("uninitialized-read", "unwritten", []),
    "exported": ("uninitialized-read", "exported", []),
    "cleared": (FREED, "cleared", []),
    "double-free": ("double-free", "give-back", ["cuvet_pool_free"]),
    "leak": ("leak", None, ["256 bytes"]),
    "destroyed": (OUT_OF_BOUNDS, "fill", ["256-byte"]),
    "reuse": ("missing-synchronization", "reuse", ["handed out again"]),
    "graph": (OUT_OF_BOUNDS, "fill", ["just past the end of the 400-byte"]),
    "graph-input": (FREED, "fill", ["400-byte"]),
    "nvtx-overrun": (OUT_OF_BOUNDS, "fill", ["80-byte allocation `scores`"]),
    "nvtx-freed": (FREED, "fill", ["nvtxMemRegionsUnregister"]),
    "nvtx-no-region": (OUT_OF_BOUNDS, "fill", ["at offset 400", "handed out nothing"]),
    "nvtx-unwritten": ("uninitialized-read", "nvtx-unwritten", []),
    "nvtx-read-only": (OUT_OF_BOUNDS, "add", ["writes", "is read-only", "nvtxMemPermissionsAssign"]),
    "nvtx-read-only-loaded": (OUT_OF_BOUNDS, "table", ["writes", "is read-only"]),
    "nvtx-atomic": (OUT_OF_BOUNDS, "atomic", ["updates", "is write-only"]),
    "nvtx-bound": (OUT_OF_BOUNDS, "add", ["is read-only", "nvtxMemPermissionsBind"]),
    "kokkos": (
        OUT_OF_BOUNDS,
        "fill",
        ["kernel `smooth`", "4 bytes before the start of the 400-byte allocation `pressure`"],
    ),
    "map-overrun": (OUT_OF_BOUNDS, "fill", ["just past the end of the 4194304-byte", "cuMemMap"]),
    "map-freed": (FREED, "fill", ["2097152-byte", "cuMemUnmap"]),
    "map-read-only": (OUT_OF_BOUNDS, "fill", ["at offset 2097152", "is read-only", "cuMemSetAccess"]),
    "map-read-only-copy": ("invalid-argument", "protected", ["is read-only"]),
    "map-no-access": (OUT_OF_BOUNDS, "fill", ["call cuMemSetAccess"]),
    "map-pool": (OUT_OF_BOUNDS, "fill", ["256-byte"]),
    "ipc-overrun": (OUT_OF_BOUNDS, "fill", ["400-byte", "cudaIpcOpenMemHandle"]),
    "ipc-closed": (FREED, "fill", ["cudaIpcCloseMemHandle"]),
}


def pools():
    return build(
        POOLS, flags=[*DEBUG, "-std=c++17", INCLUDE, f"-I{ROOT / 'examples/pools'}", "-lcuda", "-lcublas", "-ldl"]
    )


# These are judged from the calls alone.
ON_HOST = [
    "copy",
    "blas",
    "unwritten",
    "exported",
    "cleared",
    "double-free",
    "leak",
    "reuse",
    "nvtx-unwritten",
    "map-read-only-copy",
]


@pytest.mark.parametrize("scenario", ON_HOST)
def test_a_mistake_in_a_call_is_found_and_its_twin_is_clean(scenario):
    check_both_forms("cpu", scenario)


@pytest.mark.parametrize("scenario", [name for name in MISTAKES if name not in ON_HOST])
def test_a_mistake_in_a_kernel_is_found_and_its_twin_is_clean(device, scenario):
    check_both_forms(device, scenario)


def check_both_forms(device, scenario):
    kind, marker, words = MISTAKES[scenario]
    run(pools(), scenario, "bad", device=device).only(kind, marker and line_of(POOLS, f"// {marker}-line"), words)
    correct = run(pools(), scenario, device=device)
    correct.assert_clean()
    assert correct.stdout == "ok\n"


def test_a_call_that_covers_a_whole_segment_is_counted_as_excused():
    assert run(pools(), "cleared").exempted("whole-segment") == 1
    assert run(pools(), "cleared", options=["--strict"]).kinds[0] == FREED


def test_a_part_that_shares_its_addresses_within_a_graph_is_counted():
    assert run(pools(), "graph").exempted("graph-pool-part") == 1


def test_kernel_filters_match_the_labels_of_kokkos(device):
    run(pools(), "kokkos", "bad", device=device, options=["--kernel-name", "smo*"]).only(OUT_OF_BOUNDS)
    other = run(pools(), "kokkos", "bad", device=device, options=["--kernel-name", "clear"])
    assert not other.findings and "filtered-kernel" in [entry["id"] for entry in other.unchecked]


def test_a_tool_of_the_users_stays():
    script = "echo $KOKKOS_TOOLS_LIBS $NVTX_INJECTION64_PATH"
    words = run("sh", "-c", script, env={"KOKKOS_TOOLS_LIBS": "own.so"}).stdout.split()
    assert words[0] == "own.so" and words[1].endswith("/libcuvet.so")


def toolkit_flags():
    root = Path(shutil.which("nvcc")).resolve().parents[1]
    folder = next(folder for folder in (root / "lib64", root / "lib") if (folder / "libcudart.so.13").exists())
    return [f"-I{root / 'include'}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-l:libcudart.so.13"]


def c_user():
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2", "-no-pie", "-fno-pie", "-s"]
    system_headers = [flag.replace("-I", "-isystem") for flag in toolkit_flags()[:1]]
    return build(
        "pools/framework/user.c",
        compiler="gcc",
        flags=[*strict, INCLUDE, *system_headers, *toolkit_flags()[1:], "-ldl"],
    )


def stand_in_pool(*flags, name="libc10_cuda.so"):
    flags = ["-std=c++17", "-shared", "-fPIC", *flags, *toolkit_flags()]
    return build("pools/framework/c10_stand_in.cpp", compiler="g++", flags=flags, output=name)


def unseen_pools(done):
    return [entry["what"] for entry in done.unchecked if entry["id"] == "unseen-pool"]


def test_the_header_serves_a_stripped_c_program_and_needs_no_cuvet():
    run(c_user(), "annotated", "bad").only(OVERRUN, mentions=["only 1000 bytes"])
    run(c_user(), "annotated").assert_clean()
    alone = subprocess.run([c_user(), "annotated"], capture_output=True, text=True, env=environment_for("cpu"))
    assert (alone.returncode, alone.stdout) == (0, "ok\n")


def test_pytorchs_hook_is_found_and_what_is_alive_at_exit_is_no_leak(device):
    run(c_user(), stand_in_pool("-g"), "bad", device=device).only(OVERRUN, mentions=["only 1000 bytes", "PyTorch"])
    correct = run(c_user(), stand_in_pool("-g"), device=device)
    correct.assert_clean()
    assert not unseen_pools(correct)


@pytest.mark.parametrize("flag", ["-s", "-DOTHER_LAYOUT"])
def test_a_pytorch_whose_hook_is_not_known_is_listed(flag):
    done = run(c_user(), stand_in_pool(flag), "bad")
    assert not done.errors and done.stdout == "ok\n"
    assert unseen_pools(done) == ["the tensors inside PyTorch's caching allocator"]


def test_a_pool_without_a_hook_is_listed(tmp_path):
    renamed = shutil.copy(stand_in_pool("-s"), tmp_path / "xla_cuda_plugin.so")
    assert unseen_pools(run(c_user(), renamed)) == ["the buffers inside the pool of XLA"]


@pytest.mark.parametrize(
    ("flags", "is_listed"),
    [
        (["-DRESOURCE=pool_memory_resource"], True),
        (["-DRESOURCE=pool_memory_resource", "-DANNOTATED"], False),
        (["-DRESOURCE=cuda_memory_resource"], False),
    ],
)
def test_rmm_is_listed_if_it_pools_without_annotations(flags, is_listed):
    flags = ["-shared", "-fPIC", INCLUDE, *flags, *toolkit_flags()]
    library = build("pools/framework/rmm_stand_in.cpp", compiler="g++", flags=flags, output="librmm.so")
    assert unseen_pools(run(c_user(), library)) == ["the buffers inside the pool of RMM"] * is_listed


def assert_findings(done, expected):
    """`expected` has the kind of each finding, and words that tell it from the others."""
    assert len(done.findings) == len(expected), done.stdout + done.stderr
    for kind, words in expected:
        assert any(one["kind"] == kind and words in wording(one) for one in done.findings), f"{words}\n{done.stderr}"


@pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy")
@pytest.mark.no_stand_in
def test_the_arrays_of_cupy_are_followed_in_every_thread(device):
    expected = [(OUT_OF_BOUNDS, "400 bytes"), (FREED, "308 bytes"), (OUT_OF_BOUNDS, "512 bytes")]
    assert_findings(run(sys.executable, PROGRAMS / ARRAYS, "bad", device=device), expected)
    correct = run(sys.executable, PROGRAMS / ARRAYS, device=device)
    correct.assert_clean()
    assert correct.stdout == "ok\n" and "Exception" not in correct.stderr and not unseen_pools(correct)


@pytest.mark.gpu
@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs PyTorch and Triton")
@pytest.mark.parametrize("setting", ["backend:native", "expandable_segments:True", "backend:cudaMallocAsync"])
@pytest.mark.parametrize("form", ["good", "bad"])
def test_the_tensors_of_pytorch_are_followed(setting, form):
    done = run(sys.executable, PROGRAMS / TENSORS, form, device="gpu", env={"PYTORCH_CUDA_ALLOC_CONF": setting})
    expected = [(OUT_OF_BOUNDS, f"{4 * count} bytes") for count in (1024, 1000, 12 << 20)]
    if "Async" not in setting:
        expected += [(OUT_OF_BOUNDS, "2220 bytes"), (FREED, "3108 bytes")]
    assert_findings(done, expected if form == "bad" else [])
    assert done.stdout == "ok\n" and not unseen_pools(done), done.stderr
