"""Read a loss on the host with item() while a CUDA graph is being captured."""

import torch

torch.manual_seed(0)
model = torch.nn.Linear(8, 1).cuda().requires_grad_(False)
x = torch.randn(16, 8).cuda()
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    for _ in range(3):
        model(x).square().mean()
torch.cuda.current_stream().wait_stream(side)

history = []
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    loss = model(x).square().mean()
    history.append(loss.item())
graph.replay()
print("RESULT", [round(v, 4) for v in history])
