"""Pool region features with four torchvision operators and backpropagate through each."""

import torch
from torchvision import ops

torch.manual_seed(0)
features = torch.randn(2, 18, 24, 24).cuda().requires_grad_()
corners = torch.rand(6, 2) * 40
sizes = 20 + torch.rand(6, 2) * 30
image_index = torch.tensor([[0.0], [0.0], [0.0], [1.0], [1.0], [1.0]])
rois = torch.cat([image_index, corners, corners + sizes], dim=1).cuda()

heads = [
    ops.RoIAlign(3, spatial_scale=0.25, sampling_ratio=2, aligned=True),
    ops.RoIPool(3, spatial_scale=0.25),
    ops.PSRoIAlign(3, spatial_scale=0.25, sampling_ratio=2),
    ops.PSRoIPool(3, spatial_scale=0.25),
]
values = []
for head in heads:
    features.grad = None
    loss = head(features, rois).square().sum()
    loss.backward()
    values += [loss.item(), features.grad.norm().item()]
print("RESULT", [round(v, 4) for v in values])
