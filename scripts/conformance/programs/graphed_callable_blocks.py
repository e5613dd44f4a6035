"""Train two timm blocks wrapped by make_graphed_callables under an eager head."""

import torch
from timm.layers import Mlp
from timm.models.vision_transformer import Block

torch.manual_seed(9)
block = Block(dim=32, num_heads=4).cuda()
mlp = Mlp(32, 64, 16).cuda()
head = torch.nn.Linear(16, 3).cuda()
parameters = [*block.parameters(), *mlp.parameters(), *head.parameters()]
optimizer = torch.optim.SGD(parameters, lr=0.1, momentum=0.9)
samples = (
    (torch.randn(4, 10, 32).cuda(),),
    (torch.randn(4, 10, 32).cuda().requires_grad_(),),
)
block, mlp = torch.cuda.make_graphed_callables((block, mlp), samples)

values = []
for _ in range(5):
    tokens = torch.randn(4, 10, 32).cuda()
    optimizer.zero_grad(set_to_none=True)
    loss = torch.nn.functional.mse_loss(head(mlp(block(tokens))), tokens[..., :3])
    loss.backward()
    optimizer.step()
    values.append(loss.item())
values.append(block.attn.qkv.weight.grad.norm().item())
print("RESULT", [round(v, 4) for v in values])
