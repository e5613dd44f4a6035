import torch
import torch.nn.functional as F

x = torch.full((1, 1, 3, 3), float("-inf"))
print(F.adaptive_max_pool2d(x, 2).tolist())
