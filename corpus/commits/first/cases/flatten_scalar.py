import torch

x = torch.tensor(2.5)
print(torch.flatten(x).shape)
