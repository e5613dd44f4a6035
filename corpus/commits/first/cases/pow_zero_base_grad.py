import torch

x = torch.tensor([1.5, 3.0], requires_grad=True)
(0**x).sum().backward()
print(x.grad.tolist())
