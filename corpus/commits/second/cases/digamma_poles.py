import torch

x = torch.tensor([-2.0, 0.0])
print(torch.digamma(x).tolist())
