"""Replay two graphs that share a memory pool in the opposite order to their capture."""

import torch

x = torch.arange(1024, dtype=torch.float32, device="cuda") / 1024
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    for _ in range(3):
        x * 2 + 1
torch.cuda.current_stream().wait_stream(side)

first, second = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
with torch.cuda.graph(first):
    scratch = x * 2
    first_output = scratch + 1
    del scratch
with torch.cuda.graph(second, pool=first.pool()):
    second_output = x * 10

second.replay()
first.replay()
print("RESULT", [round(first_output.mean().item(), 4), round(second_output.mean().item(), 4)])
