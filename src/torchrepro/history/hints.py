"""Where along torch's releases an edge probably lies. Only probes say where it does."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import TypeVar

from torchrepro.errors import UnavailableError
from torchrepro.evidence import tracebacks
from torchrepro.evidence.failures import failure
from torchrepro.files import digest
from torchrepro.gpus.modes import series_of
from torchrepro.history.history import History
from torchrepro.history.published_code import code_at, names_in
from torchrepro.source.torch_names import torch_names
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.members.sources import torch_wheel
from torchrepro.stacks.store import Store

Answer = TypeVar("Answer")

# How many times likelier an edge is.
_AT_A_PATCH = 0.2
_WHERE_THE_CODE_CHANGES = 5
_SINCE_IT_IS_SAID_TO_WORK = 20
_FALLING_WITH_DISTANCE = 1.5  # a power of the number of series from the bad release

_FRAMES = 3
_ON_EVERY_WAY = ("torch/nn/modules/module.py", "torch/_ops.py", "torch/utils/_contextlib.py")
_FEWEST_TO_LOOK_INTO = 3  # series; among fewer, a look could hardly spare a probe
_AT_ONCE = 4


class ReleaseHints:
    """For a history along torch's releases that has a bad one. Wheels are read only on demand."""

    def __init__(self, history: History, releases: Sequence[Release], store: Store) -> None:
        assert history.bad is not None
        self._history, self._releases, self._store = history, releases, store
        self._bad, self._can_look = history.bad, True
        series = [series_of(each.version) for each in releases]
        self._firsts = [at for at, each in enumerate(series) if series.index(each) == at]
        self._code: dict[int, str | None] = {}  # by series

    def chances(self, points: Sequence[int]) -> list[float]:
        """For each, of an edge between it and the point before it."""
        starting = [self._series_at(at) for at in points if at in self._firsts and at]
        if len(starting) >= _FEWEST_TO_LOOK_INTO and self._frames:
            unread = [*{each - back for each in starting for back in (0, 1)} - self._code.keys()]
            with ThreadPoolExecutor(_AT_ONCE) as pool:
                self._code |= zip(unread, pool.map(self._code_of, unread), strict=True)
        return [*map(self._chance, points)]

    def first_with_its_names(self) -> int:
        """The oldest point that seems to have each of torch's names that the script uses."""
        return self._first_with_its_names

    @cached_property
    def _first_with_its_names(self) -> int:
        older, script = self._firsts[: self._series_at(self._bad)], self._history.request.script
        if len(older) < _FEWEST_TO_LOOK_INTO:
            return 0
        # Only a name that can be seen in the bad release can be missed in another.
        names = self._names_at(self._bad, sorted(torch_names(script.files[script.name])))
        if not names:
            return 0
        found = bisect_left(older, True, key=lambda at: self._names_at(at, names) in (names, None))
        return self._firsts[found]

    def _chance(self, point: int) -> float:
        series, own = self._series_at(point), self._series_at(self._bad)
        steps = series - own if point > self._bad else own - series + 1
        chance: float = max(steps, 1) ** -_FALLING_WITH_DISTANCE
        codes = {self._code.get(series), self._code.get(series - 1)}
        if point not in self._firsts:
            chance *= _AT_A_PATCH
        elif len(codes) == 2 and None not in codes:
            chance *= _WHERE_THE_CODE_CHANGES
        said_good = self._history.said_good
        if said_good is not None and min(said_good, self._bad) < point <= max(said_good, self._bad):
            chance *= _SINCE_IT_IS_SAID_TO_WORK
        return chance

    def _series_at(self, point: int) -> int:
        return bisect_left(self._firsts, point + 1) - 1

    @property
    def _frames(self) -> list[tracebacks.Frame]:
        """torch's innermost ones, where the bug showed."""
        record = self._history.record_at(self._bad)
        raised = record and failure(record.observation)
        files = (
            (e, e.library_file or "") for e in tracebacks.frames(raised.traceback if raised else "")
        )
        own = [e for e, file in files if file.startswith("torch/") and file not in _ON_EVERY_WAY]
        return own[-_FRAMES:]

    def _code_of(self, series: int) -> str | None:
        frames = self._frames
        asked = sorted((each.file, each.function) for each in frames)
        return self._ask(self._firsts[series], asked, str, partial(code_at, frames=frames))

    def _names_at(self, point: int, names: list[str]) -> list[str] | None:
        return self._ask(point, names, list[str], partial(names_in, names=names))

    def _ask(
        self, point: int, asked: object, kind: type[Answer], look: Callable[[Wheel], Answer]
    ) -> Answer | None:
        """None if the wheel cannot be read in parts. Answers are kept for later searches."""

        def look_once(torch: Wheel) -> Answer:
            if not self._can_look:
                raise UnavailableError("An earlier look failed.")
            return look(torch)

        if self._releases[point].url:
            return None
        torch = torch_wheel(self._releases[point])
        try:
            name = f"hints/{digest(torch.sha256, asked)}.json"
            return self._store.remembered(name, kind, partial(look_once, torch))
        except UnavailableError:
            self._can_look = False
            return None


def hints_for(history: History, store: Store) -> ReleaseHints | None:
    releases = [each.torch for each in history.axis.stacks if isinstance(each.torch, Release)]
    is_along_them = len({*releases}) == len(history.axis.points) > 1
    return (
        ReleaseHints(history, releases, store)
        if is_along_them and history.bad is not None
        else None
    )
