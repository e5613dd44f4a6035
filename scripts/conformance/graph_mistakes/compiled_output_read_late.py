"""Read the output of a reduce-overhead function after a later call has reused its memory."""

import torch


@torch.compile(mode="reduce-overhead")
def activate(x):
    return torch.nn.functional.silu(x) * 2


torch.manual_seed(4)
batches = [torch.randn(8, 8).cuda() for _ in range(4)]
outputs = [activate(batch) for batch in batches]
print("RESULT", [round(output.sum().item(), 4) for output in outputs])
