import torch

x = torch.tensor([1.0, 0.0])
print(torch.multinomial(x, 2).shape)
