import torch

x = torch.zeros(0)
print(torch.median(x).tolist())
