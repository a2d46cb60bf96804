"""NCCL and MPI: their buffers are checked like any library's, and their ranks reach each other on the CPU device."""

import shlex
import shutil
import subprocess

import pytest
from harness import DEBUG, build, host_program, line_of, run, wording

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "-n", 2]
needs_mpi = pytest.mark.skipif(not shutil.which("mpicxx"), reason="needs Open MPI")


def nccl(*arguments, device="cpu", ranks=3):
    program = host_program("ranks/nccl.cpp", "-l:libnccl.so.2")
    return run(program, *arguments, device=device, options=["--device-count", ranks] if device == "cpu" else [])


def test_nccl_uses_exactly_the_elements_that_its_manual_says(device):
    correct = nccl("exact", "fixed", device=device)
    correct.assert_clean()
    assert not correct.stdout and not correct.unchecked
    short = nccl("exact", device=device)
    assert not short.stdout and set(short.kinds) == {"device-buffer-overrun"}
    assert sum(finding["count"] for finding in short.findings) == 108


ONE_RANK_MISTAKES = {
    "bytes": ("device-buffer-overrun", "counts elements, not bytes: pass 4000 / 4 = 1000"),
    "type": ("element-type-mismatch", "in place of ncclHalf"),
    "peer": ("invalid-argument", "leave the call out"),
    "unwritten": ("uninitialized-read", "nothing has written"),
    "stream": ("missing-synchronization", "cudaMemsetAsync may still be writing"),
    "destroyed": ("use-after-free", "ncclCommDestroy"),
}
SEVERAL_RANKS_MISTAKES = {
    "parts": ("device-buffer-overrun", "3 ranks x 1000 = 3000 elements"),
    "in-place": ("overlapping-buffers", "sendbuff == recvbuff + rank * count"),
    "device": ("wrong-memory-space", "rank 1 works on device 1"),
    "host": ("wrong-memory-space", "host memory"),
}


def check_nccl_mistake(name, kind, words, device):
    nccl(name, "fixed", device=device).assert_clean()
    faulty = nccl(name, device=device)
    assert set(faulty.kinds) == {kind} and words in wording(faulty.findings[0]), faulty.stderr
    assert {finding["location"]["line"] for finding in faulty.findings} == {line_of("ranks/nccl.cpp", f"// {name}")}


@pytest.mark.parametrize("name", ONE_RANK_MISTAKES)
def test_mistake_with_nccl_is_named(name, device):
    check_nccl_mistake(name, *ONE_RANK_MISTAKES[name], device)


@pytest.mark.parametrize("name", SEVERAL_RANKS_MISTAKES)
def test_mistake_among_ranks_of_nccl_is_named(name):
    check_nccl_mistake(name, *SEVERAL_RANKS_MISTAKES[name], "cpu")


def test_ranks_that_disagree_are_named_and_do_not_hang():
    nccl("counts", "fixed").assert_clean()
    nccl("counts").only("invalid-argument", mentions=["rank 1 calls ncclAllReduce with 10 x ncclFloat", "1000 x"])


@pytest.mark.parametrize(("scenario", "one", "three"), [("scaled", "2\n", "20\n"), ("graph", "1\n", "18\n")])
def test_nccl_scales_and_is_captured(scenario, one, three, device):
    result = nccl(scenario, device=device)
    result.assert_clean()
    assert result.stdout == (three if device == "cpu" else one)


def test_nccl_joins_processes_and_notices_one_that_ends():
    correct = nccl("processes", "fixed", ranks=1)
    correct.assert_clean()
    assert correct.stdout == "2 0\n"
    assert nccl("processes", ranks=1).stdout == "0 6\n"


@needs_mpi
def test_device_pointer_given_to_an_mpi_that_is_not_cuda_aware(device):
    program = host_program("ranks/mpi.cpp", "-DOMPI_SKIP_MPICXX", compiler="mpicxx")
    correct = run(*MPIRUN, program, "staged", device=device)
    correct.assert_clean()
    assert correct.stdout == "1010101\n"
    words = ["`MPI_Isend` reads from `d_halo`", "not CUDA-aware"]
    run(*MPIRUN, program, device=device).only(
        "host-access-to-device-memory", line_of("ranks/mpi.cpp", "// SEND"), words
    )


def halo(*arguments):
    flags = shlex.split(subprocess.check_output(["mpicc", "--showme"], text=True))[1:]
    program = build(
        "ranks/halo.cu", flags=[*DEBUG, "-DOMPI_SKIP_MPICXX", *(f for f in flags if f[:2] in ("-I", "-L", "-l"))]
    )
    return run(*MPIRUN, program, *arguments, options=["--cuda-aware-mpi"])


@needs_mpi
def test_halo_exchange_gives_what_one_grid_would():
    row = [0.0] * 33 + [1.0] * 33
    for _ in range(20):
        row = [0.0, *(sum(row[at - 1 : at + 2]) / 3 for at in range(1, 65)), 1.0]
    result = halo()
    result.assert_clean()
    assert result.stdout == f"{row[32]:.6f} {row[33]:.6f}\n" and not result.unchecked


MPI_MISTAKES = {
    "no-sync": ("missing-synchronization", "SEND", "MPI knows nothing of streams: call cudaDeviceSynchronize"),
    "no-wait": ("missing-synchronization", "STENCIL", "complete the request of MPI_Irecv first"),
    "box": ("missing-synchronization", "BOX", "with MPI_Wait"),
    "column": ("device-buffer-overrun", "SEND", "MPI_Isend"),
    "bytes": ("device-buffer-overrun", "BYTES", "divide the count by 8"),
    "parts": ("device-buffer-overrun", "GATHER", "a part for each of 2 ranks"),
    "type": ("element-type-mismatch", "TYPE", "MPI does not convert"),
    "unwritten": ("uninitialized-read", "UNWRITTEN", "nothing has written"),
}


@needs_mpi
@pytest.mark.parametrize("name", MPI_MISTAKES)
def test_mistake_with_mpi_is_named(name):
    kind, marker, words = MPI_MISTAKES[name]
    result = halo(name)
    assert set(result.kinds) == {kind} and words in wording(result.findings[0]), result.stderr
    # The other rank may be ended before it makes the mistake at a line of its own.
    lines = {finding["location"]["line"] - line_of("ranks/halo.cu", f"// {marker}") for finding in result.findings}
    assert lines <= {0, 1}, result.stderr


@needs_mpi
def test_fortran_gives_mpi_device_memory():
    program = host_program("ranks/sum.f90", compiler="mpif90")
    options = ["--cuda-aware-mpi", "--leak-check", "no"]
    correct = run(*MPIRUN, program, options=options)
    correct.assert_clean()
    assert correct.stdout == "3.0\n3.0\n"
    assert set(run(*MPIRUN, program, "more", options=options).kinds) == {"device-buffer-overrun"}
