"""Train a modulated deformable convolution together with its offset predictor."""

import torch
from torch import nn
from torchvision.ops import DeformConv2d

torch.manual_seed(1)
torch.backends.cudnn.allow_tf32 = False
predictor = nn.Conv2d(4, 27, 3, padding=1).cuda()
deform = DeformConv2d(4, 6, 3, padding=1, groups=2).cuda()
images = torch.randn(3, 4, 12, 12).cuda()
target = images.roll(1, dims=3)[:, :3].repeat(1, 2, 1, 1)
optimizer = torch.optim.SGD([*predictor.parameters(), *deform.parameters()], lr=0.3)

losses = []
for _ in range(4):
    optimizer.zero_grad()
    offset, mask = predictor(images).split([18, 9], dim=1)
    loss = nn.functional.mse_loss(deform(images, offset, mask.sigmoid()), target)
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
norms = [predictor.weight.grad.norm().item(), deform.weight.grad.norm().item()]
print("RESULT", [round(v, 4) for v in losses + norms])
