"""Shakes what a script's output may depend on by chance, so that such output shows as noise.

Repeating a run is not enough: a container gives the same process ids each time, a short timing
rounds to the same figure, and a seed gives the same draws until a release changes its generator.
"""

import ctypes
import os
import sys
import threading
import time
import zlib
from contextlib import suppress
from typing import Any, Callable, Dict, List, Set

from torchrepro_notes import Watched, caller, is_own

_M_PERTURB = -6  # malloc fills what it hands out
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")
_FILLS = {
    *("uniform_", "normal_", "random_", "bernoulli_"),
    *("exponential_", "cauchy_", "log_normal_", "geometric_"),
}
# A draw's result cannot be seen from a profile hook, so each kind that was used is drawn anew.
_SAMPLES: Dict[str, Callable[[Any, Any], Any]] = {
    "rand": lambda torch, like: torch.rand(like.shape),
    "randn": lambda torch, like: torch.randn(like.shape),
    "randint": lambda torch, like: torch.randint(0, 1000, like.shape),
    "randperm": lambda torch, like: torch.randperm(len(like)),
    "normal": lambda torch, like: torch.normal(like, like),
    "bernoulli": lambda torch, like: torch.bernoulli(like),
    "poisson": lambda torch, like: torch.poisson(like * 30),
    "multinomial": lambda torch, like: torch.cat(
        [torch.multinomial(like, count, again) for count in (1, 3) for again in (True, False)]
    ),
    "dropout": lambda torch, like: torch.dropout(like, 0.5, True),
    "rrelu": lambda torch, like: torch.rrelu(-like, training=True),
    "_standard_gamma": lambda torch, like: torch._standard_gamma(like),
    "_sample_dirichlet": lambda torch, like: torch._sample_dirichlet(like),
    "binomial": lambda torch, like: torch.binomial(like.ceil() * 30, like),
}
_KINDS = {
    **{name + ending: name for name in _SAMPLES for ending in ("", "_like")},
    **dict.fromkeys(("dropout_", "feature_dropout", "alpha_dropout", "lstm", "gru"), "dropout"),
}

_attempt = (
    int(os.environ["PYTHONHASHSEED"]) if os.environ.get("PYTHONHASHSEED", "").isdigit() else 0
)
_used: Set[str] = set()
_filled: List[str] = []


def shake(reseed: bool) -> None:
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_PERTURB, 0xBB + _attempt % 4)
    for _ in range(_attempt):  # each takes up a process id
        threading.Thread(target=int).start()
    _skew_the_clocks()
    os.environ["TORCHREPRO_GPU_VARY_TIMES"] = str(_attempt)

    def on_event(frame: Any, event: str, function: Any) -> None:
        if event != "c_return":
            return
        name = function.__name__
        if name in _KINDS:
            _used.add(_KINDS[name])
        elif name in _FILLS and len(_filled) < 1000:
            _filled.append(name + _summary(function.__self__))
        elif name == "manual_seed" and reseed:
            with suppress(Exception):
                function((function.__self__.initial_seed() + _attempt) % 2**63)

    threading.setprofile(on_event)
    sys.setprofile(on_event)


def _skew_the_clocks() -> None:
    """Each reading by the script is later than the last by up to a few seconds."""
    ahead = [0.0]

    def skewed(unit: int) -> Callable[..., Any]:
        def read(clock: Callable[[], Any]) -> Any:
            now, frame = clock(), caller(())  # none, in a thread of ours
            is_timeit = frame and frame.f_code.co_filename == "<timeit-src>"
            if not is_own(caller({"timeit"})) and not is_timeit:
                return now
            ahead[0] += _attempt * 0.37 + os.urandom(1)[0] / 256
            return now + type(now)(ahead[0] * unit)

        return read

    for name in _CLOCKS:
        Watched(time, name, skewed(1))
        if hasattr(time, name + "_ns"):
            Watched(time, name + "_ns", skewed(10**9))


def _summary(tensor: Any) -> str:
    with suppress(Exception):
        if tensor.device.type == "cpu":
            return " ".join("{:.3g}".format(x) for x in tensor.detach().reshape(-1)[:40].tolist())
    return ""


def draws() -> str:
    """Empty if torch drew nothing. Two shaken runs that give the same text had the same draws."""
    torch: Any = sys.modules.get("torch")
    sys.setprofile(None)
    with suppress(Exception):
        generator, state = torch.default_generator, torch.get_rng_state()
        following = _summary(torch.rand(2))
        # torch 1.1 gives its seed unsigned, and takes only a signed one.
        generator.manual_seed(ctypes.c_int64(generator.initial_seed()).value)
        has_moved = following != _summary(torch.rand(2))
        samples = [_sample(torch, kind, size) for kind in sorted(_used) for size in (5, 40)]
        torch.set_rng_state(state)
        if has_moved or _filled or _used - {"dropout"}:
            parts = [following if has_moved else "", *samples, *_filled]
            return str(zlib.crc32("\n".join(parts).encode()))
    return ""


def _sample(torch: Any, kind: str, size: int) -> str:
    torch.default_generator.manual_seed(0)
    with suppress(Exception):
        return _summary(_SAMPLES[kind](torch, torch.linspace(0.1, 0.9, size)))
    return str(torch.__version__)
