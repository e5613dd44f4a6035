"""Filter detections with per-class NMS and differentiate a box loss on the survivors."""

import torch
from torchvision import ops

torch.manual_seed(2)
centres = torch.rand(300, 2) * 120
sizes = 20 + torch.rand(300, 2) * 40
raw = torch.cat([centres, sizes], dim=1).cuda().requires_grad_()
scores = (torch.randperm(300) / 300).cuda()
labels = torch.randint(3, (300,)).cuda()
truth = torch.tensor([[10.0, 10, 60, 50], [55, 60, 110, 100]], device="cuda")

boxes = ops.clip_boxes_to_image(ops.box_convert(raw, "cxcywh", "xyxy"), (128, 128))
agnostic = ops.nms(boxes.detach(), scores, 0.45)
keep = ops.batched_nms(boxes.detach(), scores, labels, 0.45)
overlap, match = ops.box_iou(boxes[keep], truth).max(dim=1)
positive = overlap > 0.2
loss = ops.generalized_box_iou_loss(boxes[keep][positive], truth[match[positive]], "sum")
loss.backward()
values = [round(loss.item(), 4), round(raw.grad.norm().item(), 4)]
print("RESULT", [len(agnostic), len(keep), positive.sum().item(), *values])
