"""The same GRU with DistributedDataParallel. Needs two GPUs and torch 1.0."""

import labtools
import torch
from torch import nn


def train(rank):
    gru = nn.GRU(128, 64, 1, batch_first=True, bidirectional=True).cuda()
    model = nn.parallel.DistributedDataParallel(gru, device_ids=[rank])
    batch = torch.ones(16, 8, 128).cuda()
    labtools.count_gradients(model, model(batch)[0])
    with torch.no_grad():
        gru.flatten_parameters()
        gru(batch)


labtools.one_process_per_gpu(train, 2)
