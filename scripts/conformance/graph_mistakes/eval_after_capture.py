"""Switch batch normalisation to eval mode after capturing it in training mode."""

import torch

torch.manual_seed(8)
norm = torch.nn.BatchNorm1d(4).cuda().requires_grad_(False)
x = (3 + 2 * torch.randn(16, 4)).cuda()
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    for _ in range(3):
        norm(x)
torch.cuda.current_stream().wait_stream(side)

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = norm(x)

norm.eval()
for _ in range(2):
    x.copy_(5 + torch.randn(16, 4))
    graph.replay()
values = [y.abs().mean().item(), norm.running_mean.mean().item()]
print("RESULT", [*[round(v, 4) for v in values], norm.num_batches_tracked.item()])
