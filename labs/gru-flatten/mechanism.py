"""The reported assertion with no GPU and no RNN: two outputs of one Function share a buffer."""

import torch


class Halves(torch.autograd.Function):
    @staticmethod
    def forward(ctx, whole):
        buffer = whole.clone()
        return buffer[:2], buffer[2:]

    @staticmethod
    def backward(ctx, first, second):
        return torch.cat([first, second])


first, second = Halves.apply(torch.ones(4, requires_grad=True))
with torch.no_grad():
    first.set_(torch.zeros(2))  # what flatten_parameters() does to each weight
print(second.grad_fn)
