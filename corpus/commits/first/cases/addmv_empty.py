import torch

x = torch.tensor([2.0])
print(torch.addmv(x, torch.ones(1, 0), torch.ones(0), beta=3).tolist())
