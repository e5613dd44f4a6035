import torch

x = torch.tensor([1, -2, 0])
print(x.fmod(x).tolist())
