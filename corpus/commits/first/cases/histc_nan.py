import torch

x = torch.tensor([1.0, float("nan"), 0.0])
print(torch.histc(x, 3).tolist())
