"""A module looks up its own dtype, on two GPUs. Bug: `StopIteration`."""

import torch
from torch import nn


class Casting(nn.Linear):
    def forward(self, rows):
        return super().forward(rows.to(next(self.parameters()).dtype))


nn.DataParallel(Casting(5, 2).cuda())(torch.zeros(6, 5).double().cuda())
