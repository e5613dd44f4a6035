import torch

x = torch.tensor(2.5)
print(x.flip(0).tolist())
