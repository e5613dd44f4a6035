import torch

x = torch.zeros(2, 3)
print(x.index_fill(0, torch.tensor([-1]), 3).tolist())
