"""The same LSTM with autocast and DistributedDataParallel. Needs two GPUs and torch 1.6."""

import labtools
import torch
from torch import nn


def train(rank):
    lstm = nn.LSTM(1024, 1024, num_layers=2, batch_first=True).cuda()
    model = nn.parallel.DistributedDataParallel(lstm, device_ids=[rank])
    with torch.cuda.amp.autocast():
        output = model(torch.ones(2, 5, 1024).cuda())[0]
    labtools.count_gradients(model, output)


labtools.one_process_per_gpu(train, 2)
