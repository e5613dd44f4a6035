import torch
import torch.nn.functional as F

x = torch.tensor([1.5, -2.0, 0.0, 3.0], requires_grad=True)
F.l1_loss(x, torch.zeros(4)).backward()
print(x.grad.tolist())
