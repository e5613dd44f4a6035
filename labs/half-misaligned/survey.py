"""Which layers fault on shifted fp16 weights, and at which shifts. Needs a real card."""

import multiprocessing

import torch
from labtools import fact
from torch import nn

SHIFTS = (0, 2, 4, 8, 16)  # bytes
IMAGES, ROWS = (16, 64, 32, 32), (16, 32, 64)
LAYERS = {
    "depthwise Conv2d, channels-last": (lambda: nn.Conv2d(64, 64, 3, groups=64), IMAGES),
    "depthwise Conv2d": (lambda: nn.Conv2d(64, 64, 3, groups=64), IMAGES),
    "Conv2d, channels-last": (lambda: nn.Conv2d(64, 64, 3), IMAGES),
    "Conv2d": (lambda: nn.Conv2d(64, 64, 3), IMAGES),
    "BatchNorm2d": (lambda: nn.BatchNorm2d(64), IMAGES),
    "Linear": (lambda: nn.Linear(64, 64), ROWS),
    "LayerNorm": (lambda: nn.LayerNorm(64), ROWS),
    "LSTM": (lambda: nn.LSTM(64, 64), ROWS),
}


def attempt(name, shift):
    make, shape = LAYERS[name]
    layer, batch = make().cuda().half(), torch.rand(*shape).cuda().half()
    if "channels-last" in name:
        batch = batch.to(memory_format=torch.channels_last)
    for weight in layer.parameters():
        buffer = torch.cat([weight.new_zeros(shift // 2), weight.detach().flatten()])
        weight.data = buffer[shift // 2 :].view_as(weight)
    try:
        output = layer(batch)
        (output[0] if isinstance(output, tuple) else output).sum().backward()
        torch.cuda.synchronize()
    except RuntimeError as error:
        print(name, shift, error)
        return "fault" if "misaligned" in str(error) else str(error).splitlines()[0][:60]
    return "ok"


# A fault ruins its process's CUDA context.
with multiprocessing.get_context("fork").Pool(4, maxtasksperchild=1) as pool:
    cases = [(name, shift) for name in LAYERS for shift in SHIFTS]
    results = dict(zip(cases, pool.starmap(attempt, cases, chunksize=1)))

failing = [case for case, result in results.items() if result != "ok"]
fact("layers that fault", sorted({name for name, _ in failing}))
fact("least safe alignment", 2 * max([shift for _, shift in failing], default=1))
fact(
    "forward and backward, by the shift of the weights",
    [
        dict({"layer": name}, **{"{} bytes".format(n): results[name, n] for n in SHIFTS})
        for name in LAYERS
    ],
)
