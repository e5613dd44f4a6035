"""Capture a vision transformer's whole training step, with AdamW and a decaying rate."""

import torch
from timm.models.vision_transformer import VisionTransformer

torch.manual_seed(8)
torch.backends.cudnn.allow_tf32 = False
model = VisionTransformer(
    img_size=16, patch_size=4, embed_dim=32, depth=2, num_heads=2, num_classes=5
).cuda()
rate = torch.tensor(2e-3, device="cuda")
optimizer = torch.optim.AdamW(model.parameters(), lr=rate, eps=1e-6, capturable=True)
images = torch.randn(8, 3, 16, 16).cuda()
labels = torch.randint(5, (8,)).cuda()


def step():
    optimizer.zero_grad(set_to_none=True)
    loss = torch.nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    return loss.detach()


side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    for _ in range(3):
        step()
torch.cuda.current_stream().wait_stream(side)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    static_loss = step()

losses = []
for _ in range(5):
    images.add_(0.2 * torch.randn(8, 3, 16, 16).cuda())
    graph.replay()
    rate.mul_(0.7)
    losses.append(round(static_loss.item(), 4))
print("RESULT", losses)
