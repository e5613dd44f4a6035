"""A convolutional model under apex O2 and DataParallel. Needs two GPUs."""

import torch
from apex import amp
from torch import nn

model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3)).cuda()
optimizer = torch.optim.Adam(model.parameters())
model, optimizer = amp.initialize(model, optimizer, opt_level="O2", verbosity=0)
model = nn.DataParallel(model)
output = model(torch.rand(4, 3, 16, 16).cuda())
