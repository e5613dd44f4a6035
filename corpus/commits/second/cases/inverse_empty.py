import torch

x = torch.zeros(0, 3)
print(torch.inverse(x).shape)
