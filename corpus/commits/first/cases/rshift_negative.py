import torch

x = torch.tensor([1, -2, 5, -7])
print((x >> 1).tolist())
