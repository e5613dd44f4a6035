"""A GRU that compacts its weights inside DataParallel. Needs two GPUs; valid from torch 0.3 on."""

import torch
from torch import nn
from torch.autograd import Variable


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(128, 64, 1, batch_first=True, bidirectional=True)

    def forward(self, batch):
        self.gru.flatten_parameters()
        return self.gru(batch)[0]


model = nn.DataParallel(Encoder().cuda())
output = model(Variable(torch.ones(32, 8, 128).cuda()))
