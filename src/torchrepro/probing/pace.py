"""Where a long command is: its step, its probes, and how long the rest will probably take."""

import time
from dataclasses import dataclass

from torchrepro.progress import Progress, Status


@dataclass
class Pace:
    step: str = ""
    done: int = 0
    left: int = 0
    _began: float = 0
    _run: int = 0  # of those that are done; a stored one takes no time

    def begin(self, step: str, likely: int) -> None:
        """With the number of probes that the step will probably take."""
        self.step, self.done, self.left = step, 0, likely
        self._began, self._run = time.monotonic(), 0

    def count(self, progress: Progress, *, was_run: bool) -> None:
        self.done, self.left = self.done + 1, max(self.left - 1, 0)
        if was_run and self.step:
            self._run += 1
            each = (time.monotonic() - self._began) / self._run  # installs included
            progress.status(Status(self.step, self.done, self.left, self.left * each))
