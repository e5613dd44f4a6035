"""Measurements for the experiments. They only look: torch and apex do all the work."""

import atexit
import sys
import threading
from collections import Counter

from labtools import fact
from torch import nn

CAST = "new_synthesize_flattened_rnn_weights"


def placement(model: nn.DataParallel) -> None:
    """Where each weight of each replica lies when the LSTM is entered."""
    names = [name for name, _ in model.module.lstm.named_parameters()]
    rows = []

    def look(lstm: nn.Module, inputs: tuple) -> None:
        weights = [getattr(lstm, name) for name in names]
        storages = []
        for name, weight in zip(names, weights):
            storage = weight.data_ptr() - weight.storage_offset() * weight.element_size()
            if storage not in storages:
                storages.append(storage)
            rows.append(
                {
                    "replica": inputs[0].device.index,
                    "weight": name,
                    "device": weight.device.index,
                    "storage": storages.index(storage) + 1,
                    "bytes from the first weight": weight.data_ptr() - weights[0].data_ptr(),
                }
            )

    def tell() -> None:
        rows.sort(key=lambda row: row["replica"])
        storages = [len({row["storage"] for row in rows if row["replica"] == n}) for n in (0, 1)]
        fact("all on their own device", all(row["device"] == row["replica"] for row in rows))
        fact("replica 0 in one storage", storages[0] == 1)
        fact("replica 1 in several storages", storages[1] > 1)
        fact("each weight of each replica", rows)

    model.module.lstm.register_forward_pre_hook(look)
    atexit.register(tell)


def progress() -> None:
    """How many weights apex's loop finishes on each device, counted by its calls to copy_."""
    done = Counter()

    def count(frame, event: str, function: object) -> None:
        if event == "c_return" and frame.f_code.co_name == CAST and function.__name__ == "copy_":
            done[frame.f_locals["w_fp32"].device.index] += 1

    threading.setprofile(count)
    sys.setprofile(count)
    atexit.register(lambda: fact("weights cast per replica", [done[0], done[1]]))


def buffer_growth() -> None:
    """Whether apex's half-precision buffer ends up larger than the weights that it is for."""
    ratios = [0.0]

    def measure(frame, event: str, result: object) -> None:
        if event == "return" and frame.f_code.co_name == CAST and result:
            needed = sum(weight.numel() for weight in result)
            spanned = max(weight.storage_offset() + weight.numel() for weight in result)
            ratios.append(spanned / needed)

    def tell() -> None:
        fact("apex's buffer grew", max(ratios) > 1)
        fact("buffer over weights", round(max(ratios), 2))

    threading.setprofile(measure)
    atexit.register(tell)
