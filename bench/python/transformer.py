"""transformer.py eager|graph|compiled: trains a small transformer with AMP.

Once it is warm it prints the MiB in use on the device. Then, for each number that it reads, it takes that many steps
and prints the milliseconds of the median one.
"""

import sys
import time

import torch
from torch import nn

VOCABULARY, LENGTH, BATCH, WIDTH = 1000, 128, 16, 256
MODE = sys.argv[1]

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
free, total = torch.cuda.mem_get_info()
print((total - free) / 2**20, flush=True)

for line in sys.stdin:
    seconds = []
    for _ in range(int(line)):
        started = time.perf_counter()
        batch.copy_(tokens, non_blocking=True)
        if MODE == "graph":
            graph.replay()
        else:
            loss = step()
        last_loss = loss.item()
        seconds.append(time.perf_counter() - started)
    assert last_loss < first_loss
    print(1000 * sorted(seconds)[len(seconds) // 2], flush=True)
