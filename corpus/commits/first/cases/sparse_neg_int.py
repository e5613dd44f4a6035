import torch

x = torch.tensor([[1, -2, 0], [3, 0, -7]]).to_sparse()
print(x.neg().dtype)
