"""Capture boolean indexing, whose output shape depends on the data."""

import torch

torch.manual_seed(1)
errors = torch.randn(32).cuda()
labels = torch.randint(-1, 3, (32,)).cuda()
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    for _ in range(3):
        errors[labels >= 0].square().mean()
torch.cuda.current_stream().wait_stream(side)

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    loss = errors[labels >= 0].square().mean()
graph.replay()
print("RESULT", round(loss.item(), 4))
