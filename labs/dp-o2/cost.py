"""Time and peak memory of a DataParallel training step: fp32, the old half API, and O1."""

import time

import torch
from apex import amp
from apex.fp16_utils import FP16_Optimizer
from labtools import fact
from torch import nn

STEPS = 20
# The thread's cards had no TF32, which would make fp32 faster than it was for them.
torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def convolutions():
    return [nn.Conv2d(64, 64, 3, padding=1) for _ in range(8)], (128, 64, 64, 64)


def wide_linears():
    return [nn.Linear(2048, 2048) for _ in range(4)], (8, 2048)


def measure(make, precision):
    layers, shape = make()
    model = nn.Sequential(*[each for layer in layers for each in (layer, nn.ReLU())]).cuda()
    batch = torch.rand(*shape).cuda()
    if precision == "old API":
        model, batch = model.half(), batch.half()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    if precision == "old API":
        optimizer = FP16_Optimizer(optimizer, static_loss_scale=128.0, verbose=False)
    if precision == "O1":
        model, optimizer = amp.initialize(model, optimizer, opt_level="O1", verbosity=0)
    model = nn.DataParallel(model)

    def step():
        optimizer.zero_grad()
        loss = model(batch).mean().float()
        if precision == "old API":
            optimizer.backward(loss)
        elif precision == "O1":
            with amp.scale_loss(loss, optimizer) as scaled:
                scaled.backward()
        else:
            loss.backward()
        optimizer.step()
        torch.cuda.synchronize()

    for _ in range(3):
        step()
    for device in (0, 1):
        torch.cuda.reset_peak_memory_stats(device)
    times = []
    for _ in range(STEPS):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return sorted(times)[STEPS // 2], max(map(torch.cuda.max_memory_allocated, (0, 1)))


def measure_apart(make, precision):
    """O1 patches torch for the whole process, so each measurement gets a process of its own."""
    with torch.multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(measure, (make, precision))


rows = {}
for make in (convolutions, wide_linears):
    costs = {precision: measure_apart(make, precision) for precision in ("fp32", "old API", "O1")}
    for precision, (seconds, memory) in costs.items():
        rows[make, precision] = {
            "model": make.__name__.replace("_", " "),
            "precision": precision,
            "speed over fp32": round(costs["fp32"][0] / seconds, 2),
            "peak memory over fp32": round(memory / costs["fp32"][1], 2),
        }
speed = {key[1]: row["speed over fp32"] for key, row in rows.items() if key[0] is convolutions}
memory = [row["peak memory over fp32"] for key, row in rows.items() if key[1] == "O1"]
fact("O1 is slower than the old API", speed["O1"] < speed["old API"])
fact("O1 needs over 5% more memory than fp32", max(memory) > 1.05)
fact("median of 20 steps, on devices that share one card", list(rows.values()))
