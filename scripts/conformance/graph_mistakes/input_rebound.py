"""Bind the input's name to each new batch instead of copying into the captured tensor."""

import torch

torch.manual_seed(5)
model = torch.nn.Linear(8, 4).cuda().requires_grad_(False)
batches = [torch.randn(4, 8).cuda() for _ in range(4)]
static_input = batches[0]
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    for _ in range(3):
        model(static_input)
torch.cuda.current_stream().wait_stream(side)

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    static_output = model(static_input)

norms = []
for batch in batches[1:]:
    static_input = batch
    graph.replay()
    norms.append(round(static_output.norm().item(), 4))
print("RESULT", norms)
