"""Which module object each replica really runs."""

import atexit

import torch
from labtools import fact
from torch import nn


def first_layer(model: nn.DataParallel) -> None:
    original, rows = model.module[0], []

    def look(layer: nn.Module, inputs: tuple) -> None:
        rows.append(
            {
                "replica": torch.cuda.current_device(),
                "layer object": "the original" if layer is original else "the replica's own",
                "input on": str(inputs[0].device),
                "weight on": str(layer.weight.device),
            }
        )

    def tell() -> None:
        rows.sort(key=lambda row: row["replica"])
        fact("replicas that run the original", sum("original" in r["layer object"] for r in rows))
        fact("the first layer as each replica runs it", rows)

    original.register_forward_pre_hook(look)
    atexit.register(tell)
