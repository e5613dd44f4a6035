"""Filling histories in with probes. A bisect and a lab's timeline differ only in their strategy."""

import datetime
import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Protocol

from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.errors import UnavailableError
from torchrepro.evidence.failures import missing_name
from torchrepro.history.components import attribute_edges
from torchrepro.history.hints import hints_for
from torchrepro.history.history import History
from torchrepro.history.prefetch import Prefetcher
from torchrepro.probing.executors.protocol import Remote
from torchrepro.probing.least_stack import parts_for
from torchrepro.probing.one_gpu_mode import in_one_gpu_mode
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.search.edges import Samples, Search
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.stack import resolve, with_only
from torchrepro.text import one_line


class Strategy(Protocol):
    def next_probe(self, samples: Samples) -> int | None:
        """None when it has seen enough."""

    def upcoming(self, samples: Samples) -> Iterator[int]:
        """The next probe, and those that can run beside it."""

    def likely_left(self, samples: Samples) -> int:
        """How many more probes it will probably want."""

    def likely_next(self, samples: Samples, running: int) -> int | None:
        """What to fetch while `running` runs."""


@dataclass(frozen=True)
class Walk:
    history: History
    strategy: Strategy

    def date_of(self, index: int) -> datetime.date:
        return self.history.axis.points[index].date or datetime.date.min


def walk(prober: Prober, walks: Sequence[Walk]) -> Iterator[tuple[History, int]]:
    """Probe until no strategy wants more, and yield each point as its result is added.

    Of several walks the one that wants the oldest point goes first, so that a stack is fetched
    once for all of them.
    """
    stacks, width = _Stacks(prober), prober.executing.width
    walks = [_informed(each, stacks) for each in walks]
    try:
        while wanted := [
            (each, index)
            for each in walks
            if (index := each.strategy.next_probe(each.history.samples)) is not None
        ]:
            chosen, index = min(wanted, key=lambda step: step[0].date_of(step[1]))
            history = chosen.history
            attempt = len(history.results.get(index, ()))
            soon = [*islice(heapq.merge(*map(_upcoming, walks), key=itemgetter(0)), 4 * width)]
            only_repeats = all(each_attempt for _, _, each_attempt in soon)
            if only_repeats or not stacks.is_at_hand(history.request_at(index)):
                stacks.prefetcher.stop()  # a wrong guess must not slow what is needed
            prober.expect(each[1:] for each in soon)
            is_busy = len(soon) >= width > 1 or attempt or history.request.is_timed
            ahead = None if is_busy else chosen.strategy.likely_next(history.samples, index)
            fetch = partial(stacks.fetch, None if ahead is None else history.request_at(ahead))
            prober.pace.left = sum(e.strategy.likely_left(e.history.samples) for e, _ in wanted)
            history.add(index, prober.run(history.request_at(index), attempt, on_start=fetch))
            history.judge_anew(prober)
            yield history, index
    finally:
        stacks.prefetcher.stop()


def _upcoming(one: Walk) -> Iterator[tuple[datetime.date, Request, int]]:
    attempts = Counter({index: len(runs) for index, runs in one.history.results.items()})
    for index in one.strategy.upcoming(one.history.samples):
        yield one.date_of(index), one.history.request_at(index), attempts[index]
        attempts[index] += 1


class _Stacks:
    """Which stacks a probe would not have to wait for."""

    def __init__(self, prober: Prober) -> None:
        self.store, self.prefetcher = prober.store, Prefetcher(prober.store)
        self._is_used = not isinstance(prober.runner, Remote)  # workers have stores of their own
        self._resolved: dict[int, Stack | None] = {}  # by id: the axes keep their specs alive

    def fetch(self, request: Request | None) -> None:
        if request and self._is_used:
            self.prefetcher.start(request.stack, parts_for(request))

    def is_at_hand(self, request: Request) -> bool:
        if (spec := request.stack) is self.prefetcher.spec:
            return True
        if id(spec) not in self._resolved:
            self._resolved[id(spec)] = None
            with suppress(UnavailableError):
                self._resolved[id(spec)] = resolve(spec, self.store, offline=True)
        stack = self._resolved[id(spec)]
        # The last site is torch; what comes ahead of it is quick to fetch.
        sites = with_only(parts_for(request), stack, self.store).sites[-1:] if stack else ()
        return stack is not None and all(map(self.store.has, sites))


def _informed(one: Walk, stacks: _Stacks) -> Walk:
    """Gives a search what verdicts alone do not tell it."""
    history, search = one.history, one.strategy
    if not isinstance(search, Search):
        return one

    def fail_alike(index: int, other: int) -> bool:
        return history.deciding(index).judgement.doubt == history.deciding(other).judgement.doubt

    def cures(index: int) -> Sequence[int]:
        record = history.record_at(index)
        name = record and missing_name(record.observation)
        return history.axis.cures(name) if name else ()

    def lacks_a_name(index: int) -> bool:
        is_unclear = index in history.results and history.deciding(index).judgement.doubt
        record = history.record_at(index) if is_unclear else None
        return bool(record and missing_name(record.observation))

    def is_cheap(index: int) -> bool:
        return stacks.is_at_hand(history.request_at(index))

    search = replace(search, is_cheap=is_cheap, fail_alike=fail_alike, cures=cures)
    if hints := hints_for(history, stacks.store):
        search = replace(
            search,
            chances=hints.chances,
            first_testable=hints.first_with_its_names,
            lacks_a_name=lacks_a_name,
            said_good=history.said_good,
        )
    return Walk(history, search)


def find_edges(
    prober: Prober,
    history: History,
    search: Search,
    good: int | None = None,
    found: Diagnosis | None = None,
) -> None:
    """Searches into the history, so that a caller whose time runs out keeps what was probed."""
    progress, axis = prober.progress, history.axis
    history.request = in_one_gpu_mode(prober, history.request, axis.stacks)
    made = found.runs if found and found.record and not found.was_compared else ()
    for index in range(len(axis.points)):
        request = history.request_at(index)
        stored = prober.recall(request)
        is_diagnosed = found is not None and found.request == request and len(made) >= len(stored)
        for result in made if is_diagnosed else stored:
            history.add(index, result)
    if known := sum(all(each.reused for each in runs) for runs in history.results.values()):
        progress.note(f"Stored evidence covers {known} of {len(axis.points)} {axis.unit}s.")
    prober.pace.begin(f"Searching the {axis.unit}s", search.likely_left(history.samples))
    if good is not None and good not in history.results:
        history.add(good, prober.run(history.request_at(good)))
    history.judge_anew(prober)
    for _, index in walk(prober, [Walk(history, search)]):
        *earlier, last = history.results[index]
        again = f" (run {len(earlier) + 1})" if earlier else ""
        why = f": {one_line(last.judgement.reason, 400)}" if last.judgement.doubt else ""
        progress.note(
            f"  {axis.package} {history.label(index):<11} {last.judgement.verdict}{again}{why}"
        )
    attribute_edges(prober, history)
