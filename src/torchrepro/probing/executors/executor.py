"""Several probes at once.

Searches still ask for one probe after another, and only say which they expect to need. So they
take the same steps as in turn, and a guess that proves wrong leaves no trace in the evidence.
"""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import Record
from torchrepro.probing.executors.protocol import Hook, Perform
from torchrepro.probing.executors.slots import Slots
from torchrepro.probing.probe import Probe
from torchrepro.runners.protocol import RunnerError


class NotWantedError(Exception):
    """The probe, or the whole command, was called off."""


class Executor:
    def __init__(self, perform: Perform, slots: Slots, within: "Executor | None" = None) -> None:
        """It starts no probe once an executor that it works `within` is closed."""
        self.slots, self._perform = slots, perform
        self._outer: Executor = within or self
        self._expected: dict[str, _Task] = {}  # by digest
        self._tasks: list[_Task] = []
        self._is_closed: bool = False
        self._starting = threading.Lock()  # so that `close` misses no task

    @property
    def width(self) -> int:
        return self.slots.width

    def run(self, probes: Sequence[Probe], on_start: Hook) -> Iterator[Record | UnavailableError]:
        """In order. One that cannot be run gives its reason, and a broken runner raises."""
        if not {each.digest for each in probes} <= self._expected.keys():
            self._call_off(but=probes)  # a wrong guess must not delay what is needed
        for task in [*map(self._task_for, probes)]:
            yield task.outcome(on_start)

    def expect(self, probes: Sequence[Probe]) -> None:
        """These will probably be asked for next, in place of any that were expected before."""
        self._call_off(but=probes)
        for probe in probes:
            if probe.digest not in self._expected and not probe.alone:
                self._expected[probe.digest] = self._start(probe)

    def close(self) -> None:
        """Ends every probe that still runs. Any thread may call it."""
        with self._starting:
            self._is_closed = True
        for task in self._tasks:
            task.is_wanted = False
        for task in self._tasks:
            task.has_ended.wait()

    def _task_for(self, probe: Probe) -> "_Task":
        is_expected = probe.digest in self._expected
        return self._expected.pop(probe.digest) if is_expected else self._start(probe)

    def _start(self, probe: Probe) -> "_Task":
        with self._starting:
            if self._is_closed or self._outer._is_closed:
                raise NotWantedError
            task = _Task(probe, self._perform, self.slots)
            task.start()
            self._tasks = [*(each for each in self._tasks if not each.has_ended.is_set()), task]
        return task

    def _call_off(self, but: Sequence[Probe]) -> None:
        """One whose script has started is left to finish, since it may yet be asked for."""
        for digest in self._expected.keys() - {each.digest for each in but}:
            if not self._expected[digest].has_started.is_set():
                self._expected.pop(digest).is_wanted = False


class _Task(threading.Thread):
    def __init__(self, probe: Probe, perform: Perform, slots: Slots) -> None:
        super().__init__(daemon=True)
        self.is_wanted, self.has_started = True, threading.Event()
        # Up to Python 3.12, a `join` that Ctrl-C interrupts takes the thread for ended.
        self.has_ended = threading.Event()
        self._perform, self._slots, self._slot = perform, slots, slots.join_the_queue(probe)
        self._outcome: Record | Exception = NotWantedError()

    def run(self) -> None:
        try:
            record = self._in_its_turn()
            seen = record.observation
            if self._slot.was_shared and (
                seen.timed_out_after is not None or seen.signal == "SIGKILL"
            ):
                # Its neighbours may have taken the time or the memory that it lacked.
                self._slot = self._slots.join_the_queue(replace(self._slot.probe, alone=True))
                record = self._in_its_turn()
            self._outcome = record
        except Exception as error:  # for the thread that asks
            self._outcome = error
        finally:
            self.has_ended.set()
            self.has_started.set()

    def outcome(self, on_start: Hook) -> Record | UnavailableError:
        self.has_started.wait()
        if not self.has_ended.is_set():
            on_start()
        self.has_ended.wait()
        outcome = self._outcome
        if isinstance(outcome, RunnerError) or not isinstance(outcome, Record | UnavailableError):
            raise outcome
        return outcome

    def _in_its_turn(self) -> Record:
        with self._slots.turn_of(self._slot, self._check):
            self._check()
            return self._perform(self._slot.probe, self.has_started.set, self._check)

    def _check(self) -> None:
        if not self.is_wanted:
            raise NotWantedError
