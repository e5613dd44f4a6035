"""Times the import of torch, and ResNet-18's training step on each device in turn."""

import json
import statistics
import sys
import time
from typing import Any

ROUNDS, BATCH = 9, 8


def timer_of(device: str) -> Any:
    import torchvision

    net = torchvision.models.resnet18().to(device)
    sgd = torch.optim.SGD(net.parameters(), 0.01, momentum=0.9)
    images, labels = torch.rand(BATCH, 3, 224, 224).to(device), torch.arange(BATCH).to(device)

    def step() -> float:
        began = time.perf_counter()
        sgd.zero_grad()
        loss = torch.nn.functional.cross_entropy(net(images), labels)
        loss.backward()
        sgd.step()
        loss.item()
        return time.perf_counter() - began

    return step


started = time.perf_counter()
import torch  # noqa: E402

seconds = {"import": time.perf_counter() - started}
if sys.argv[1:] != ["import"]:
    timers = {device: timer_of(device) for device in sys.argv[1:] or ("cpu", "cuda")}
    rounds = [{device: step() for device, step in timers.items()} for _ in range(1 + ROUNDS)]
    seconds |= {device: statistics.median(each[device] for each in rounds[1:]) for device in timers}
print("FACT", json.dumps(seconds))
