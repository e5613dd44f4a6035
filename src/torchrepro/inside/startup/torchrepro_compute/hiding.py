"""Keeps the hook's own code out of sight of torch's tracers."""

from typing import Any, Callable

import torch

_frames = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)


def unseen(function: Callable[..., Any]) -> Callable[..., Any]:
    """Hides a function, and all that it calls, from dynamo and from `__torch_function__`."""
    switch = _frames.set_eval_frame if _frames else lambda _: None
    no_overrides = torch._C.DisableTorchFunction

    def call(*args: Any, **keywords: Any) -> Any:
        callback = switch(None)
        try:
            with no_overrides():
                return function(*args, **keywords)
        finally:
            switch(callback)

    if hasattr(_frames, "set_code_exec_strategy"):
        skip = _frames._FrameAction.SKIP  # type: ignore[union-attr]
        _frames.set_code_exec_strategy(call.__code__, _frames._FrameExecStrategy(skip, skip))  # type: ignore[union-attr]
    elif _frames:
        _frames.skip_code(call.__code__)
    return call
