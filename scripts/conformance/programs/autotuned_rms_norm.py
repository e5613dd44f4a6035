"""Autotune a Triton RMS normalisation kernel and run it at two widths."""

import torch
import triton
import triton.language as tl


@triton.autotune(
    configs=[triton.Config({"BLOCK": 128 * warps}, num_warps=warps) for warps in (1, 2, 4)],
    key=["width"],
)
@triton.jit
def rms_norm(source, weight, result, width, BLOCK: tl.constexpr):
    row = tl.program_id(0) * width
    squares = tl.zeros([BLOCK], dtype=tl.float32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(source + row + columns, mask=columns < width, other=0.0)
        squares += x * x
    scale = tl.rsqrt(tl.sum(squares, axis=0) / width + 1e-6)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        inside = columns < width
        x = tl.load(source + row + columns, mask=inside)
        gain = tl.load(weight + columns, mask=inside)
        tl.store(result + row + columns, x * scale * gain, mask=inside)


torch.manual_seed(17)
values = []
for width in (200, 700):
    source = torch.randn(8, width).cuda()
    weight = torch.rand(width).cuda()
    result = torch.empty_like(source)
    rms_norm[(8,)](source, weight, result, width)
    values += [result.norm().item(), result[-1, -1].item()]
print("RESULT", [round(v, 4) for v in values])
