"""An LSTM under DataParallel should get gradients. Needs two GPUs, and no apex."""

import torch
from torch import nn

lstm = nn.LSTM(8, 8, batch_first=True).cuda()
nn.DataParallel(lstm)(torch.ones(4, 5, 8).cuda().requires_grad_())[0].sum().backward()
if any(weight.grad is None for weight in lstm.parameters()):
    raise AssertionError("the LSTM got no gradients")
