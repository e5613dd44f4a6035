"""Train a gated MLP compiled with mode="reduce-overhead" and track its error."""

import torch
from timm.layers import SwiGLU
from torchmetrics.regression import MeanAbsoluteError

torch.manual_seed(11)
model = torch.nn.Sequential(torch.nn.LayerNorm(16), SwiGLU(16, 32, 4)).cuda()
compiled = torch.compile(model, mode="reduce-overhead")
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
metric = MeanAbsoluteError().cuda()

values = []
for _ in range(6):
    torch.compiler.cudagraph_mark_step_begin()
    x = torch.randn(64, 16).cuda()
    y = x[:, :4] * x[:, 4:8]
    prediction = compiled(x)
    metric.update(prediction.detach(), y)
    loss = torch.nn.functional.mse_loss(prediction, y)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)
    values.append(loss.item())
values.append(metric.compute().item())
print("RESULT", [round(v, 4) for v in values])
