import torch

x = torch.ones(2, 3)
print(x.repeat(0, 2).shape)
