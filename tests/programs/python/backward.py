"""backward.py triton|assert [bad]: mistakes on the thread of PyTorch's autograd engine."""

import sys

import torch
import triton
import triton.language as tl

BAD = "bad" in sys.argv


@triton.jit
def twice(source, target, count, block: tl.constexpr):
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(source + offsets, mask=offsets < 1000, other=0.0)
    tl.store(target + offsets, 2 * values, mask=offsets < count)  # STORE


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(context, values):
        return 2 * values

    @staticmethod
    def backward(context, gradient):
        result = torch.empty(10, 100, device="cuda")
        twice[(4,)](gradient.contiguous(), result, 1000 + BAD, block=256)  # LAUNCH
        return result


weights = torch.ones(10, 100, device="cuda", requires_grad=True)
if sys.argv[1] == "triton":
    loss = Twice.apply(weights).sum()
else:
    columns = torch.arange(100, device="cuda").repeat(10, 1)
    loss = 2 * weights.gather(1, columns).sum()
    columns.data[3, 5] += 100 * BAD  # Only the backward pass sees this.
loss.backward()  # BACKWARD
print("ok" if (weights.grad == 2).all() else "wrong")
