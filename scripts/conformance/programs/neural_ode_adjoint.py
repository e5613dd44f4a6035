"""Fit a neural ODE to a spiral with an adaptive solver and adjoint gradients."""

import torch
from torch import nn
from torchdiffeq import odeint, odeint_adjoint


class Field(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2))

    def forward(self, _time, state):
        return self.net(state)


torch.manual_seed(26)
field = Field().cuda()
start = torch.randn(12, 2).cuda()
times = torch.linspace(0, 1, 5, device="cuda")
spiral = torch.tensor([[-0.1, 1.5], [-1.5, -0.1]], device="cuda")
target = odeint(lambda _time, state: state @ spiral, start, times, method="rk4")
optimizer = torch.optim.SGD(field.parameters(), lr=0.1)

losses = []
for _ in range(4):
    optimizer.zero_grad()
    path = odeint_adjoint(field, start, times, rtol=1e-5, atol=1e-6)
    loss = (path - target).square().mean()
    loss.backward()
    optimizer.step()
    losses.append(round(loss.item(), 4))
print("RESULT", losses)
