import torch

x = torch.tensor([[1.5, -2.0, 0.0], [3.0, 0.5, -0.5]])
print(torch.diag(x, out=x).tolist())
