"""Runs before any verdict on a real card: plain work must give the CPU's answers there."""

import copy
import sys

import torch
from torch import nn

wanted = int(sys.argv[1])
found = torch.cuda.device_count()
if found != wanted:
    torch.zeros(1).cuda()  # raises CUDA's own reason, if it has one
    raise RuntimeError("torch sees {} GPUs and not {}".format(found, wanted))

torch.manual_seed(0)
for layer, shape in ((nn.Conv2d(3, 4, 3), (3, 8, 8)), (nn.Linear(8, 4), (8,))):
    batch = torch.rand(2 * wanted, *shape)
    for device in range(wanted):
        result = copy.deepcopy(layer).cuda(device)(batch.cuda(device)).cpu()
        if not float((result.data - layer(batch).data).abs().max()) < 0.01:
            raise RuntimeError("{} gives wrong values on GPU {}".format(layer, device))
