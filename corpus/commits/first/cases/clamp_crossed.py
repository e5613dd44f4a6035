import torch

x = torch.tensor([1.5, -2.0, 0.5])
print(x.clamp(1, 0).tolist())
