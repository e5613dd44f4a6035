"""Time a MobileNet with CUDA events in two memory formats and run the faster one."""

import statistics

import timm
import torch

torch.manual_seed(16)
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True
model = timm.create_model("mobilenetv2_050", num_classes=10).cuda()
images = torch.randn(8, 3, 64, 64).cuda()


def images_per_second(layout):
    model.to(memory_format=layout)
    batch = images.contiguous(memory_format=layout)
    model(batch)
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(5)]
    for start, end in pairs:
        start.record()
        model(batch)
        end.record()
    torch.cuda.synchronize()
    return 1000 * len(batch) / statistics.median(start.elapsed_time(end) for start, end in pairs)


with torch.no_grad():
    best = max([torch.contiguous_format, torch.channels_last], key=images_per_second)
    logits = model.to(memory_format=best)(images.contiguous(memory_format=best))
print("RESULT", [round(logits.norm().item(), 4), round(logits.std().item(), 4)])
