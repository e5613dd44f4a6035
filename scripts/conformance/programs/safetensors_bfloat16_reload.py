"""Save a ConvNeXt in bfloat16, load it straight onto the GPU and run it under autocast."""

import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from timm.models.convnext import ConvNeXt

torch.manual_seed(28)
torch.backends.cudnn.allow_tf32 = False
options = {"depths": (1, 1, 1, 1), "dims": (16, 24, 32, 48), "ls_init_value": 1.0}
original = ConvNeXt(num_classes=100, **options).to("cuda", torch.bfloat16)
images = torch.randn(16, 3, 64, 64).cuda()

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "model.safetensors"
    save_file(original.state_dict(), path)
    weights = load_file(path, device="cuda")
with torch.device("meta"):
    model = ConvNeXt(num_classes=100, **options)
model.load_state_dict(weights, assign=True)

with torch.inference_mode(), torch.autocast("cuda", torch.bfloat16):
    logits = model.eval()(images)
on_gpu = sum(p.is_cuda for p in model.parameters())
total = sum(w.float().abs().sum() for w in weights.values()).item()
spread = logits.float().std().item()
print("RESULT", [on_gpu, logits.element_size(), round(total, 1), round(spread, 2)])
