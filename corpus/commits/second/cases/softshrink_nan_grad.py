import torch
import torch.nn.functional as F

x = torch.tensor([1.0, float("nan"), 0.0], requires_grad=True)
F.softshrink(x).sum().backward()
print(x.grad.tolist())
