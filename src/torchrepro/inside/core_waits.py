"""How long a script's threads wait for a free core. The supervisor loads this."""

import os
import time
from contextlib import suppress
from typing import Dict, List, Tuple

_MOST_PROCESSES = 32


def read(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return file.read().decode("utf-8", "replace")
    return ""


def descendants() -> List[int]:
    parents = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        fields = read("/proc/{}/stat".format(entry)).rpartition(")")[2].split()
        if fields and fields[0] != "Z":
            parents[int(entry)] = int(fields[1])
    found = [os.getpid()]
    for pid in found:
        found += sorted(child for child, parent in parents.items() if parent == pid)
    return found[1 : _MOST_PROCESSES + 1]


def thread_times() -> Dict[str, Tuple[float, float]]:
    """By thread: the seconds that it ran, and those that it could have run had a core been free."""
    times = {}
    for pid in descendants():
        with suppress(OSError, IndexError):
            for thread in os.listdir("/proc/{}/task".format(pid)):
                counters = read("/proc/{}/task/{}/schedstat".format(pid, thread)).split()
                times[thread] = int(counters[0]) / 1e9, int(counters[1]) / 1e9
    return times


class OwnClock:
    """It stands still while the machine's other work keeps the script waiting."""

    def __init__(self) -> None:
        self.seconds, self.waited = 0.0, 0.0
        self._ticked = time.monotonic()
        self._times: Dict[str, Tuple[float, float]] = {}

    def tick(self, every: float = 1.0) -> None:
        passed = time.monotonic() - self._ticked
        if passed < every:
            return
        before, self._times, self._ticked = self._times, thread_times(), time.monotonic()
        ran, waited = 0.0, 0.0
        for thread, now in self._times.items():
            then = before.get(thread, (0.0, 0.0))
            ran, waited = ran + now[0] - then[0], max(waited, now[1] - then[1])
        # Threads that wait only for each other have had the whole machine.
        waited = min(waited, max(passed - ran / len(os.sched_getaffinity(0)), 0))
        self.seconds, self.waited = self.seconds + passed - waited, self.waited + waited
