import torch

x = torch.tensor(2.5, requires_grad=True)
x.std(unbiased=False).backward()
print(x.grad.tolist())
