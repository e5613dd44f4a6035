import torch

x = torch.tensor([[1, -2, 0], [3, 5, -7]])
print(torch.logsumexp(x, 0).tolist())
