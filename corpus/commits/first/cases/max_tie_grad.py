import torch

x = torch.tensor([1.5, -2.0, 0.0], requires_grad=True)
torch.max(x, torch.zeros(3)).sum().backward()
print(x.grad.tolist())
