"""Progress on stderr: live bars in a terminal, plain lines in a pipe."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from torchrepro.progress import Progress
from torchrepro.text import printable
from torchrepro.units import format_size

if TYPE_CHECKING:
    import rich.progress

_SECONDS_BETWEEN_LINES = 5


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self._bars: rich.progress.Progress | None = None
        self._lock = threading.Lock()  # a prefetch reports from another thread

    def note(self, message: str) -> None:
        print(printable(message), file=sys.stderr, flush=True)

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
            bars = self._bars
            task = bars.add_task(f"{title} ({format_size(size)})" if size else title, total=size)
        try:
            yield lambda done: bars.update(task, completed=done)
        finally:
            with self._lock:
                bars.remove_task(task)
                if not bars.tasks:
                    bars.stop()
                    self._bars = None
