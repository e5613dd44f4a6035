"""The hook's steps in CUDA graphs. The layer keeps their order, and calls each at a launch."""

import ctypes
import itertools
from typing import Any, Callable, Dict, List, Optional, Tuple

import torch

from torchrepro_compute import layer
from torchrepro_compute.hiding import unseen

_LAST = 2**64 - 1

_keys = itertools.count()
_steps: Dict[int, Callable[[], None]] = {}
_keys_by_graph: Dict[Tuple[int, int], List[int]] = {}  # a graph is an address and a number


def add(step: Callable[[], None], since: Optional[int] = None) -> None:
    """To the graph that took this thread's last kernel: last, or before the steps `since` then."""
    address = layer.captured_into()
    graph = address, layer.graph_number(address)
    if graph not in _keys_by_graph:
        _forget_graphs_that_are_gone()
    key = next(_keys)
    _steps[key] = step
    _keys_by_graph.setdefault(graph, []).append(key)
    layer.add_step(address, _LAST if since is None else since, key)


def add_unknown(name: str, why: Any) -> None:
    """For kernels of which nothing says what they write."""
    device, words = torch.cuda.current_device(), "{} in a CUDA graph: {}".format(name, why)
    add(lambda: _lose(device, words))


def _lose(device: int, words: str) -> None:
    layer.forget_device(device)
    layer.report("uncomputed", words)


def _forget_graphs_that_are_gone() -> None:
    for address, number in list(_keys_by_graph):
        if layer.graph_number(address) != number:
            for key in _keys_by_graph.pop((address, number), ()):
                del _steps[key]


def _replay(key: int) -> None:
    is_entered = layer.enter_op()  # so that a crash here counts as ours
    try:
        _steps[key]()
    except BaseException as error:  # the layer could do nothing with it
        layer.report("crash", "a step of a CUDA graph failed: {!r}".format(error))
    finally:
        if is_entered:
            layer.leave_op(0)


_replayer = ctypes.CFUNCTYPE(None, ctypes.c_uint64)(unseen(_replay))
layer.set_replayer(_replayer)
