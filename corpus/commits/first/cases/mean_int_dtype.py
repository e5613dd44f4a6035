import torch

x = torch.tensor([1, 2, 6])
print(x.mean(dtype=torch.float64).tolist())
