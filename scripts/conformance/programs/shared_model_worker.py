"""Train a model in a spawned process and read its shared CUDA weights in the parent."""

import torch
import torch.multiprocessing as mp
from torchvision.ops import MLP


def train(_rank, model, x, y):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(15):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()
    torch.cuda.synchronize()


if __name__ == "__main__":
    torch.manual_seed(14)
    model = MLP(8, [32, 2], activation_layer=torch.nn.Tanh).cuda().share_memory()
    x = torch.randn(64, 8).cuda()
    y = x[:, :2] - x[:, 2:4]
    with torch.no_grad():
        before = torch.nn.functional.mse_loss(model(x), y).item()
    mp.spawn(train, args=(model, x, y), nprocs=1)
    with torch.no_grad():
        after = torch.nn.functional.mse_loss(model(x), y).item()
    print("RESULT", [round(before, 4), round(after, 4)])
