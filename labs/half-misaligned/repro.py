"""A half-precision model with one odd-sized parameter under DataParallel. Needs two GPUs."""

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(1))
        self.depthwise = nn.Conv2d(64, 64, 3, groups=64)
        self.head = nn.Linear(64, 8)

    def forward(self, batch):
        return self.head(self.depthwise(batch * self.gain[0]).mean(3).mean(2))


model = Net().cuda().half()
model = nn.DataParallel(model)
batch = torch.rand(16, 32, 32, 64).cuda().half().permute(0, 3, 1, 2)  # channels-last
output = model(batch)
torch.cuda.synchronize()
