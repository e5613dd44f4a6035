import torch

x = torch.zeros(0, 0)
print(torch.matrix_exp(x).shape)
