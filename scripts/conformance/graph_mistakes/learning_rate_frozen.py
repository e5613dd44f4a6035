"""Lower a Python learning rate after the optimizer's step has been captured."""

import torch

torch.manual_seed(7)
model = torch.nn.Linear(8, 2).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
x, y = torch.randn(32, 8).cuda(), torch.randn(32, 2).cuda()


def step():
    optimizer.zero_grad(set_to_none=True)
    loss = torch.nn.functional.mse_loss(model(x), y)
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

losses = []
for _ in range(4):
    optimizer.param_groups[0]["lr"] *= 0.1
    graph.replay()
    losses.append(round(loss.item(), 4))
print("RESULT", losses)
