"""Fork work onto a second stream during capture and end the capture without joining it."""

import torch

torch.manual_seed(3)
x = torch.randn(64).cuda()
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    for _ in range(3):
        x.sin() + x.cos()
torch.cuda.current_stream().wait_stream(side)

branch = torch.cuda.Stream()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    sines = x.sin()
    branch.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(branch):
        cosines = x.cos()
graph.replay()
torch.cuda.synchronize()
print("RESULT", [round(sines.sum().item(), 4), round(cosines.sum().item(), 4)])
