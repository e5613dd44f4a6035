import torch

x = torch.zeros(0)
print(torch.repeat_interleave(x, 2).shape)
