"""Calls that any program makes. A native function that many of them enter says little of a bug."""

from contextlib import suppress

import torch

table = torch.arange(12.0).view(3, 4)
other = torch.ones(3, 4)
weight = torch.tensor([[0.5, 2.0]] * 4, requires_grad=True)

total = (table + other) * (table - 2) / 3
picked = total[torch.tensor([2, 0])], total[1], total[:, 1:]
reduced = total.sum(), total.mean(1), total.max(0), total.norm()
moved = total.t().contiguous().reshape(2, 6).unsqueeze(0).expand(2, 2, 6).clone().double()
joined = torch.cat([table, torch.zeros(1, 4)]).softmax(1).tolist()
torch.empty_like(table).copy_(other).add_(table).fill_(1)
torch.conv2d(torch.rand(1, 1, 4, 4), other.view(1, 1, 3, 4))
(table > 3).any().item()
(table.mm(weight).tanh() * 2).exp().sum().backward()

with suppress(RuntimeError):
    table.mm(other)
with suppress(RuntimeError):
    table.view(5)
with suppress(RuntimeError):
    table - weight
