"""Resuming Adam from a checkpoint loaded onto the GPU. Bug: `state_steps should not be CUDA`."""

import torch
from torch import nn

layer = nn.Linear(3, 3).cuda()
optimizer = torch.optim.Adam(layer.parameters())
layer(torch.zeros(1, 3).cuda()).sum().backward()
optimizer.step()

torch.save(optimizer.state_dict(), "optimizer.pt")
optimizer.load_state_dict(torch.load("optimizer.pt", map_location="cuda"))
optimizer.step()
