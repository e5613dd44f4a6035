import torch
import torch.nn.functional as F

x = torch.ones(1, 1, 3, 3)
print(F.conv2d(x, torch.ones(1, 1, 2, 2), stride=0).shape)
