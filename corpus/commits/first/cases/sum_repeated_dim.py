import torch

x = torch.ones(2, 3)
print(x.sum((0, 0)).tolist())
