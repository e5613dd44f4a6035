"""Serve padded requests from one CUDA graph per batch size, all in one memory pool."""

import torch
from einops.layers.torch import Rearrange, Reduce
from torch import nn

torch.manual_seed(10)
model = nn.Sequential(
    Rearrange("b c (h p) (w q) -> b (h w) (c p q)", p=4, q=4),
    nn.Linear(48, 64),
    nn.LayerNorm(64),
    nn.SiLU(),
    Reduce("b n d -> b d", "mean"),
    nn.Linear(64, 6),
)
model.cuda().requires_grad_(False)
inputs = torch.zeros(8, 3, 16, 16, device="cuda")
pool = torch.cuda.graph_pool_handle()
side = torch.cuda.Stream()
graphs, outputs = {}, {}
for size in (8, 4, 2):
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        model(inputs[:size])
    torch.cuda.current_stream().wait_stream(side)
    graphs[size] = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graphs[size], pool=pool, stream=side):
        outputs[size] = model(inputs[:size])

answers = []
for count in (3, 8, 1, 5, 2):
    size = min(bucket for bucket in graphs if bucket >= count)
    inputs[:count].copy_(torch.randn(count, 3, 16, 16))
    graphs[size].replay()
    answers.append(outputs[size][:count].clone())
print("RESULT", [round(answer.norm().item(), 4) for answer in answers])
