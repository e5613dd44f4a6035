"""The same model under DistributedDataParallel, one process per GPU. Takes the opt level."""

import sys

import labtools
import torch
from apex import amp
from torch import nn


def train(rank):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    model, optimizer = amp.initialize(model, optimizer, opt_level=sys.argv[1], verbosity=0)
    model = nn.parallel.DistributedDataParallel(model, device_ids=[rank])
    labtools.count_gradients(model, model(torch.rand(2, 3, 16, 16).cuda()))


labtools.one_process_per_gpu(train, 2)
