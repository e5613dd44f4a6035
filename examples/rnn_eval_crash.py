"""Evaluating an LSTM that compacts its weights, on two GPUs. Bug: `set_storage is not allowed`."""

import torch
from torch import nn


class Tagger(nn.LSTM):
    def forward(self, words):
        self.flatten_parameters()
        return super().forward(words)[0]


tagger = nn.DataParallel(Tagger(10, 7, batch_first=True).cuda())
torch.set_grad_enabled(False)
tagger(torch.zeros(6, 2, 10).cuda())
