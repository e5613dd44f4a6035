"""Keeps torch.compile from seeing the watchers, hiding lines, or outgrowing the probe."""

import os
import sys
from typing import Any, Callable, List

import torchrepro_notes
from torchrepro_notes import Watched, is_own_file


def start() -> None:
    finders: Any = sys.meta_path
    finders.insert(0, _Finder())


class _Finder:
    """Finds nothing. At each import, it tries the steps whose modules had not yet loaded."""

    def __init__(self) -> None:
        self.steps: List[Callable[[], bool]] = list(_STEPS)

    def find_spec(self, *_: Any) -> None:
        if self.steps and "torch._dynamo" in sys.modules:
            self.steps = [step for step in self.steps if not step()]


def _names_in(module: str) -> Any:
    return getattr(sys.modules.get(module), "__dict__", {})


def _hide_the_watchers() -> bool:
    """After a graph break dynamo takes up each Python frame, and without us there would be none."""
    skip_code = _names_in("torch._dynamo.eval_frame").get("skip_code")
    if skip_code is None:
        return False
    set_eval_frame = sys.modules["torch"]._C._dynamo.eval_frame.set_eval_frame

    def unseen(*args: Any, **keywords: Any) -> Any:
        self, *rest = args
        callback = set_eval_frame(None)
        try:
            return self._around(self.__wrapped__, *rest, **keywords)
        finally:
            set_eval_frame(callback)

    ours = [each for each in sys.meta_path if type(each).__module__.startswith("torchrepro_")]
    shared = [torchrepro_notes.caller, torchrepro_notes.is_own, torchrepro_notes.is_own_file]
    functions: List[Any] = [unseen, _names_in, *_STEPS, Watched.__getattr__, *shared]
    tracing = _names_in("torchrepro_tracing")
    functions += tracing.get("entry_points", [])
    if hasattr(sys.getprofile(), "__code__"):
        functions.append(sys.getprofile())  # explain's
    for function in functions + [each.find_spec for each in ours]:
        skip_code(function.__code__)
    Watched.__call__ = unseen  # type: ignore[method-assign]
    tracing["switch_compiler"] = set_eval_frame
    return True


def _witness_what_it_traces() -> bool:
    """dynamo steps through a function's bytecode in Python's place."""
    translator = _names_in("torch._dynamo.symbolic_convert").get("InstructionTranslatorBase")
    own_file = _names_in("torchrepro_witness").get("own_file")
    if translator is None or own_file is None:
        return own_file is None
    real_step = translator.step

    def step(self: Any) -> Any:
        try:
            return real_step(self)
        finally:
            if is_own_file(self.f_code.co_filename):
                own_file(self.f_code.co_filename).take_whole(self.lineno)

    translator.step = step
    return True


def _limit_the_workers() -> bool:
    """torch 2.0 does not read the variable that later releases do."""
    threads = os.environ.get("TORCHINDUCTOR_COMPILE_THREADS", "")
    if not (threads.isdigit() and _names_in("torch").get("__version__", "").startswith("2.0.")):
        return True
    if "compile_threads" not in _names_in("torch._inductor.config"):
        return False
    config: Any = sys.modules["torch._inductor.config"]
    config.compile_threads = int(threads)
    return True


_STEPS = (_hide_the_watchers, _witness_what_it_traces, _limit_the_workers)
