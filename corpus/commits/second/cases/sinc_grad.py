import torch

x = torch.tensor([0.0], requires_grad=True)
torch.sinc(x).sum().backward()
print(x.grad.tolist())
