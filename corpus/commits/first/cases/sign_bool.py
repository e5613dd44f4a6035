import torch

x = torch.tensor([True, False, True])
print(torch.sign(x).tolist())
