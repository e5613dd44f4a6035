import torch
import torch.nn.functional as F

x = torch.arange(9.0).reshape(1, 1, 3, 3)
grid = torch.tensor([[[[float("nan"), 0.3]]]])
print(F.grid_sample(x, grid, "nearest", "border", align_corners=False).tolist())
