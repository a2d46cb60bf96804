"""train.py LIBRARY [bad]: trains a small network for a few steps, with inputs that the library scales."""

import ctypes
import sys

import torch  # type: ignore[import-not-found]

torch.manual_seed(0)
inputs, targets = torch.randn(64, 16, device="cuda"), torch.randn(64, 1, device="cuda")
room = inputs.numel() - (len(sys.argv) > 2)
assert ctypes.CDLL(sys.argv[1]).scale(ctypes.c_void_p(inputs.data_ptr()), inputs.numel(), room) == 0
model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(20):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(inputs), targets)
    loss.backward()
    optimizer.step()
    print(loss.item())
