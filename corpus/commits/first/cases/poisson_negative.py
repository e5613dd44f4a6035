import torch

print(torch.poisson(torch.tensor([-1.0])).shape)
