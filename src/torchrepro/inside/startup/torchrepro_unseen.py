"""Notes what leaves no sign: the warnings that a script filters, and steps that are skipped."""

import re
import sys
import warnings
from types import SimpleNamespace
from typing import Any, Callable, Optional, Set

from torchrepro_notes import Watched, caller, is_own, note
from torchrepro_tracing import follow_autograd
from torchrepro_witness import own_file

_SCALERS = ("torch.amp.grad_scaler", "torch.cuda.amp.grad_scaler")


def start() -> None:
    for name in ("filterwarnings", "simplefilter"):
        Watched(warnings, name, _filtering)
    finders: Any = sys.meta_path
    finders.insert(0, _Finder())


def _filtering(function: Callable[..., None], *args: Any, **keywords: Any) -> None:
    function(*args, **keywords)
    filters: Any = warnings.filters
    if is_own(caller(())) and filters[0][0] == "ignore" and not keywords.get("append"):
        action, pattern, *rest = filters[0]
        if not isinstance(pattern, _NotingPattern):
            filters[0] = (action, _NotingPattern(pattern or re.compile("")), *rest)


class _NotingPattern:
    """Python asks a filter's pattern about the text of every warning, those from C++ included."""

    def __init__(self, real: Any) -> None:
        self._real, self.pattern = real, real.pattern

    def match(self, text: str) -> Any:
        found = self._real.match(text)
        if found:
            note("muted", name=text[:500])
        return found

    def __eq__(self, other: object) -> bool:
        return bool(self.pattern == (getattr(other, "pattern", other) or ""))

    def __reduce__(self) -> Any:
        return re.compile, (self.pattern, self._real.flags)


class _Finder:
    """Finds nothing. It is asked about every import, which is when torch can be watched."""

    def __init__(self) -> None:
        self._is_done = self._follows_autograd = False

    def find_spec(self, *_: Any) -> None:
        functions = getattr(sys.modules.get("torch.autograd.function"), "__dict__", {})
        if "BackwardCFunction" in functions and not self._follows_autograd:
            self._follows_autograd = True
            follow_autograd(functions["BackwardCFunction"])
        for module in () if self._is_done else _SCALERS:
            scaler = getattr(sys.modules.get(module), "__dict__", {}).get("GradScaler")
            if scaler and "_maybe_opt_step" in vars(scaler):
                scaler._maybe_opt_step = _noting_skips(scaler._maybe_opt_step)
                self._is_done = True
                return


def _noting_skips(maybe_step: Callable[..., Any]) -> Callable[..., Any]:
    """GradScaler leaves the optimizer's step out when a gradient is not finite."""

    def _maybe_opt_step(self: Any, optimizer: Any, *args: Any, **keywords: Any) -> Any:
        frame: Optional[Any] = sys._getframe()
        while frame and not is_own(frame):
            frame = frame.f_back
        taken: Set[bool] = set()

        def step(*given: Any, **named: Any) -> Any:
            taken.add(True)
            return optimizer.step(*given, **named)

        try:
            return maybe_step(self, SimpleNamespace(step=step), *args, **keywords)
        finally:
            if frame:
                own_file(frame.f_code.co_filename).on_optional_step(frame.f_lineno, bool(taken))

    return _maybe_opt_step
