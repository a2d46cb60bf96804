"""tensors.py [bad]: Triton kernels on PyTorch's tensors. With `bad`, each function that takes it has one mistake."""

import sys

import torch
import triton
import triton.language as tl

BAD = int("bad" in sys.argv)


@triton.jit
def fill(to, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(to + offsets, 1.0, mask=offsets < count)


@triton.jit
def copy_last(end, to):
    tl.store(to, tl.load(end - 1))


class Pointer:
    """An address that does not keep its tensor alive."""

    dtype = torch.float32

    def __init__(self, address):
        self.data_ptr = lambda: address


def launch(to, count):
    fill[(triton.cdiv(count, 1024),)](to, count, BLOCK=1024)


def small():
    first, second = torch.empty(1024, device="cuda"), torch.zeros(1024, device="cuda")
    launch(first, 1024 + BAD)
    if second.data_ptr() == first.data_ptr() + 4096:
        copy_last[(1,)](second, second)
        assert second.sum().item() == 1
    else:
        assert torch.cuda.get_allocator_backend() == "cudaMallocAsync"


def rounded():
    launch(torch.empty(1000, device="cuda"), 1000 + BAD)


def large():
    blocks = [torch.empty(12 << 20, device="cuda") for _ in range(3)]
    launch(blocks[1], (12 << 20) + BAD)
    del blocks
    torch.cuda.empty_cache()
    launch(torch.empty(20 << 20, device="cuda"), 20 << 20)


def freed():
    tensor = torch.empty(777, device="cuda")
    pointer = Pointer(tensor.data_ptr())
    # Triton itself refuses a pointer that has gone back to CUDA.
    if BAD and torch.cuda.get_allocator_backend() == "native":
        del tensor
    launch(pointer, 777)
    torch.zeros(777, device="cuda")


def graphed():
    if torch.cuda.get_allocator_backend() != "native":
        return  # Triton refuses the address of a graph's own allocation while that is captured
    launch(torch.empty(555, device="cuda"), 555)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        scratch = torch.empty(555, device="cuda")
        launch(scratch, 555 + BAD)
        total = scratch.sum()
        del scratch
        result = torch.empty(55, device="cuda")
        launch(result, 55)
    for _ in range(2):
        graph.replay()
    launch(result, 55)
    assert total.item() == 555


def other_stream():
    side, pinned = torch.cuda.Stream(), torch.empty(333, pin_memory=True)
    tensor = torch.ones(333, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        pinned.copy_(tensor, non_blocking=True)
    tensor.record_stream(side)
    del tensor
    torch.ones(333).cuda()
    torch.cuda.synchronize()
    assert pinned.sum().item() == 333


for scenario in (small, rounded, large, freed, graphed, other_stream):
    scenario()
    torch.cuda.synchronize()
kept = torch.ones(10, device="cuda")
print("ok")
