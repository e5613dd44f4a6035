import torch
import torch.nn.functional as F

x = torch.ones(1, 1, 3, 3)
print(F.pixel_shuffle(x, 0).shape)
