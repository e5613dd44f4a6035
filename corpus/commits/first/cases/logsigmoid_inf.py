import torch
import torch.nn.functional as F

x = torch.tensor([-float("inf")])
print(F.logsigmoid(x).tolist())
