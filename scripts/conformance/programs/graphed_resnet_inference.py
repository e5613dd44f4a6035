"""Capture a ResNet's inference in a CUDA graph and replay it on new batches."""

import torch
import torchvision

torch.manual_seed(7)
torch.backends.cudnn.allow_tf32 = False
model = torchvision.models.resnet18(num_classes=10).eval()
model.to("cuda", memory_format=torch.channels_last)
static_input = torch.zeros(2, 3, 48, 48, device="cuda")

side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side), torch.no_grad():
    for _ in range(3):
        model(static_input)
torch.cuda.current_stream().wait_stream(side)

graph = torch.cuda.CUDAGraph()
with torch.no_grad(), torch.cuda.graph(graph):
    static_output = model(static_input)

values = []
for scale in (1, 2, 3):
    static_input.copy_((scale * torch.randn(2, 3, 48, 48)).pin_memory(), non_blocking=True)
    graph.replay()
    values += [static_output.norm().item(), static_output[0, 0].item()]
print("RESULT", [round(v, 4) for v in values])
