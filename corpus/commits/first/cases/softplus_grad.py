import torch
import torch.nn.functional as F

x = torch.tensor([0.5], requires_grad=True)
F.softplus(x, 2, 1).sum().backward()
print(round(x.grad.item(), 3))
