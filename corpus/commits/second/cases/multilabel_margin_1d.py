import torch
import torch.nn.functional as F

x = torch.tensor([0.0, 1.0, 2.0])
print(F.multilabel_margin_loss(x, torch.tensor([0, -1, 0]), reduction="none").shape)
