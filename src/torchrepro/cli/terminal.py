"""Progress on stderr: live bars in a terminal, plain lines in a pipe."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from torchrepro.progress import Progress, Status
from torchrepro.text import printable
from torchrepro.units import format_size

if TYPE_CHECKING:
    import rich.progress

_SECONDS_BETWEEN_LINES = 5
_FEW = 3  # probes


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self._bars: rich.progress.Progress | None = None
        self._lock = threading.RLock()  # a prefetch reports from another thread
        self._status: rich.progress.TaskID | None = None
        self._last_status = ("", 0.0)  # its step and its time, in a pipe

    def note(self, message: str) -> None:
        print(printable(message), file=sys.stderr, flush=True)

    def output(self, text: str) -> None:
        if text:
            self.note(text.removesuffix("\n"))

    def status(self, status: Status) -> None:
        if sys.stderr.isatty():
            with self._lock:
                self.close()
                self._status = self._add(
                    printable(str(status)), status.done + status.left, status.done
                )
            return
        if (
            status.done < _FEW
            and status.left > _FEW
            and status.seconds_left < _SECONDS_BETWEEN_LINES * status.left
        ):
            return  # a quick probe or two say little of many, and the next comes soon
        step, since = self._last_status
        if status.left and (
            status.step != step or time.monotonic() - since > _SECONDS_BETWEEN_LINES
        ):
            self._last_status = status.step, time.monotonic()
            self.note(str(status))

    def close(self) -> None:
        """Takes the status off the screen."""
        status, self._status = self._status, None
        if status is not None:
            self._remove(status)

    @contextmanager
    def task(self, title: str, size: int | None = None) -> Iterator[Callable[[int], None]]:
        show = self._bar if sys.stderr.isatty() else self._lines
        with show(printable(title), size) as update:
            yield update

    @contextmanager
    def spinner(self, title: str) -> Iterator[None]:
        with self._bar(printable(title), None) if sys.stderr.isatty() else nullcontext():
            yield

    @contextmanager
    def _lines(self, title: str, size: int | None) -> Iterator[Callable[[int], None]]:
        self.note(f"{title} ({format_size(size)}) ..." if size else f"{title} ...")
        last_line = time.monotonic()

        def update(done: int) -> None:
            nonlocal last_line
            if size and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                self.note(f"{title}: {done / size:.0%}")

        yield update

    @contextmanager
    def _bar(self, title: str, size: int | None) -> Iterator[Callable[[int], None]]:
        task = self._add(f"{title} ({format_size(size)})" if size else title, size)
        bars = self._bars
        assert bars
        try:
            yield lambda done: bars.update(task, completed=done)
        finally:
            self._remove(task)

    def _add(self, title: str, total: int | None, done: int = 0) -> "rich.progress.TaskID":
        from rich import console, progress

        with self._lock:
            if self._bars is None:
                self._bars = progress.Progress(
                    progress.TextColumn("{task.description}", markup=False),
                    progress.BarColumn(),
                    progress.TaskProgressColumn(),
                    progress.TimeElapsedColumn(),
                    console=console.Console(stderr=True),
                    transient=True,
                    redirect_stdout=False,
                )
                self._bars.start()
            return self._bars.add_task(title, total=total, completed=done)

    def _remove(self, task: "rich.progress.TaskID") -> None:
        with self._lock:
            assert self._bars
            self._bars.remove_task(task)
            if not self._bars.tasks:
                self._bars.stop()
                self._bars = None
