"""Which probes may run at the same time on one machine."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from torchrepro.probing.executors.protocol import Hook
from torchrepro.probing.probe import Probe
from torchrepro.runners.protocol import ContainerRunner, Runner

_MOST_BY_DEFAULT = 8  # a search seldom has more to do at once, and each may install a stack


@dataclass(eq=False)
class Slot:
    probe: Probe
    was_shared: bool = False  # another probe ran at some time beside it


class Slots:
    """First come, first served. A card serves one probe at a time, and a timing runs alone."""

    def __init__(self, width: int, *, owns_the_cards: bool = True) -> None:
        self.width, self._owns_the_cards = width, owns_the_cards
        self._waiting: list[Slot] = []
        self._running: list[Slot] = []
        self._changed = threading.Condition()

    def join_the_queue(self, probe: Probe) -> Slot:
        with self._changed:
            self._waiting.append(slot := Slot(probe))
        return slot

    @contextmanager
    def turn_of(self, slot: Slot, check: Hook) -> Iterator[None]:
        try:
            with self._changed:
                while not self._may_start(slot):
                    self._changed.wait(0.2)
                    check()
                self._waiting.remove(slot)
                self._running.append(slot)
                for each in self._running if self._running[1:] else ():
                    each.was_shared = True
                self._changed.notify_all()
            yield
        finally:
            with self._changed:
                (self._waiting if slot in self._waiting else self._running).remove(slot)
                self._changed.notify_all()

    def _may_start(self, slot: Slot) -> bool:
        if slot is not self._waiting[0] or len(self._running) >= self.width:
            return False
        cards = {*slot.probe.card_ids} if self._owns_the_cards else set()
        return not any(
            slot.probe.alone or other.probe.alone or cards.intersection(other.probe.card_ids)
            for other in self._running
        )


@cache
def shared_slots(width: int) -> Slots:
    """One set for the process, so that several reports or threads share the machine."""
    return Slots(width)


def default_width(runner: Runner) -> int:
    """Outside containers, two scripts could want the same port."""
    if not isinstance(runner, ContainerRunner):
        return 1
    cores, memory = runner.capacity
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    return max(1, min(cores, memory // (runner.memory // 2), _MOST_BY_DEFAULT))
