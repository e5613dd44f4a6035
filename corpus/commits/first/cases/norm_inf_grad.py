import torch

x = torch.tensor([3.0, -3.0, 1.0], requires_grad=True)
x.norm(float("inf")).backward()
print(x.grad.tolist())
