import torch
import torch.nn.functional as F

x = torch.arange(9.0).reshape(1, 1, 3, 3).transpose(2, 3)
print(F.batch_norm(x, torch.zeros(1), torch.ones(1)).round().tolist())
