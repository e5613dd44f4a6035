import torch
import torch.nn.functional as F

x = torch.tensor([1.5, 3.0], requires_grad=True)
F.hardsigmoid(x).sum().backward()
print(x.grad.tolist())
