"""Capture a step of an Adam optimizer that was built without capturable=True."""

import torch

torch.manual_seed(2)
model = torch.nn.Linear(8, 2).cuda()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
x = torch.randn(16, 8).cuda()


def step():
    optimizer.zero_grad(set_to_none=True)
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    return loss.detach()


side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    for _ in range(3):
        step()
torch.cuda.current_stream().wait_stream(side)

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    loss = step()
graph.replay()
print("RESULT", round(loss.item(), 4))
