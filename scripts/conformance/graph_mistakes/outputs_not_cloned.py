"""Collect a graph's output after each replay without cloning it."""

import torch

torch.manual_seed(6)
model = torch.nn.Linear(8, 4).cuda().requires_grad_(False)
static_input = torch.zeros(4, 8, device="cuda")
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    for _ in range(3):
        model(static_input)
torch.cuda.current_stream().wait_stream(side)

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    static_output = model(static_input)

predictions = []
for _ in range(3):
    static_input.copy_(torch.randn(4, 8))
    graph.replay()
    predictions.append(static_output.detach())
print("RESULT", [round(p.norm().item(), 4) for p in predictions])
