"""Grow a feature bank under expandable segments and report the memory it holds in MiB."""

import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"

import torch
from einops import reduce, repeat

torch.manual_seed(13)
bank = torch.empty(0, 1024, device="cuda")
for step in range(8):
    features = (torch.rand(64, 1024) + step).cuda()
    bank = torch.cat([bank, repeat(features, "n d -> (copies n) d", copies=48)])

allocated = torch.cuda.memory_allocated() / 2**20
peak = torch.cuda.max_memory_allocated() / 2**20
reserved = torch.cuda.memory_reserved() / 2**20
torch.cuda.empty_cache()
trimmed = torch.cuda.memory_reserved() / 2**20
centre = reduce(bank, "n d -> d", "mean").norm().item()
print("RESULT", [round(v, 4) for v in (centre, allocated, peak, reserved, trimmed)])
