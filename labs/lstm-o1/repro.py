"""A large LSTM under apex O1 and DataParallel. Needs two GPUs."""

import torch
from apex import amp
from torch import nn

WIDTH = 1024


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(WIDTH, WIDTH, num_layers=2, batch_first=True)

    def forward(self, batch):
        return self.lstm(batch)[0]


model = Encoder().cuda()
model = amp.initialize(model, opt_level="O1", verbosity=0)
model = nn.DataParallel(model)
output = model(torch.ones(4, 5, WIDTH).cuda())
