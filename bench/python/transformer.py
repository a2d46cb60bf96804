"""transformer.py eager|graph|compiled STEPS: trains a small transformer with AMP, and prints its figures as JSON."""

import json
import sys
import time

import torch
from torch import nn

VOCABULARY, LENGTH, BATCH, WIDTH = 1000, 128, 16, 256
MODE, STEPS = sys.argv[1], int(sys.argv[2])

torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0.0, batch_first=True)
encoder = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False).cuda()
embedding, head = nn.Embedding(VOCABULARY, WIDTH).cuda(), nn.Linear(WIDTH, VOCABULARY).cuda()
parameters = [*embedding.parameters(), *encoder.parameters(), *head.parameters()]
optimizer = torch.optim.AdamW(parameters, lr=3e-4, capturable=True, fused=True)
causal = nn.Transformer.generate_square_subsequent_mask(LENGTH, device="cuda")
tokens = ((torch.arange(LENGTH + 1) + 37 * torch.arange(BATCH)[:, None]) % VOCABULARY).pin_memory()
batch = tokens.cuda()


def forward() -> torch.Tensor:
    with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
        logits = head(encoder(embedding(batch[:, :-1]), mask=causal, is_causal=True))
        return nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())


model = torch.compile(forward) if MODE == "compiled" else forward


def step() -> torch.Tensor:
    optimizer.zero_grad()
    loss = model()
    loss.backward()
    optimizer.step()
    return loss.detach()


with torch.cuda.stream(torch.cuda.Stream()):
    torch.cuda.synchronize()
    first_loss = [step().item() for _ in range(3)][0]
graph = torch.cuda.CUDAGraph()
if MODE == "graph":
    with torch.cuda.graph(graph):
        loss = step()
ready = time.time()

seconds = []
for _ in range(STEPS):
    started = time.perf_counter()
    batch.copy_(tokens, non_blocking=True)
    if MODE == "graph":
        graph.replay()
    else:
        loss = step()
    last_loss = loss.item()
    seconds.append(time.perf_counter() - started)

assert last_loss < first_loss
free, total = torch.cuda.mem_get_info()
print(json.dumps({"ready": ready, "step_ms": 1000 * sorted(seconds)[STEPS // 2], "device_mib": (total - free) / 2**20}))
