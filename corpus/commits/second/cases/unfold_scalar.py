import torch

x = torch.tensor(2.5)
print(x.unfold(0, 1, 1).shape)
