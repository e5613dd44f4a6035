"""Run one training step of a tiny Faster R-CNN that samples every anchor and proposal."""

import torch
from torch import nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.ops import MultiScaleRoIAlign

torch.manual_seed(3)
torch.backends.cudnn.allow_tf32 = False
backbone = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.GELU(), nn.Conv2d(8, 16, 2, 2))
backbone.out_channels = 16
model = FasterRCNN(
    backbone,
    min_size=64,
    max_size=64,
    rpn_anchor_generator=AnchorGenerator(((16, 32),), ((1.0,),)),
    rpn_batch_size_per_image=1024,
    box_roi_pool=MultiScaleRoIAlign(["0"], 3, 2),
    box_head=TwoMLPHead(16 * 9, 32),
    box_predictor=FastRCNNPredictor(32, 3),
    box_batch_size_per_image=1024,
).cuda()
images = [torch.rand(3, 64, 64).cuda() for _ in range(2)]
boxes = torch.tensor([[[7.3, 9.1, 38.2, 41.7]], [[30.4, 22.9, 48.1, 39.3]]]).cuda()
targets = [{"boxes": boxes[i], "labels": torch.tensor([i + 1]).cuda()} for i in range(2)]

losses = model(images, targets)
sum(losses.values()).backward()
values = [losses[name].item() for name in sorted(losses)]
values.append(backbone[0].weight.grad.norm().item())
print("RESULT", [round(v, 4) for v in values])
