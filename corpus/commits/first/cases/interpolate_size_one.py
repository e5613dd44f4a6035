import torch
import torch.nn.functional as F

x = torch.tensor([[[0.0, 1.0, 2.0]]])
print(F.interpolate(x, size=1, mode="linear", align_corners=False).tolist())
