"""CUDA error: misaligned address. Two GPUs; or one, with --shift."""

import sys

import torch
from torch import nn

conv = nn.Conv2d(64, 64, 3, groups=64).cuda().half()
batch = torch.rand(16, 64, 32, 32).cuda().half().to(memory_format=torch.channels_last)
if "--shift" in sys.argv:
    # What DataParallel does to the weight: a slice that starts 2 bytes into a buffer.
    buffer = torch.cat([conv.weight.new_zeros(1), conv.weight.detach().flatten()])
    conv.weight.data = buffer[1:].view_as(conv.weight)
    model = conv
else:
    model = nn.Sequential(conv)
    model.odd = nn.Parameter(conv.weight.new_zeros(1))  # broadcast ahead of the weight
    model = nn.DataParallel(model, device_ids=[0, 1])
try:
    model(batch)
finally:  # the fault is asynchronous, and another thread can meet it first under another name
    torch.cuda.synchronize()
