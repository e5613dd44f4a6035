import torch

x = torch.tensor([[2.0, 1.0], [1.0, 3.0]])
print(x.copy_(x.t()).tolist())
