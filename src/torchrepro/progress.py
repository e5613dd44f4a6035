"""How the library tells a front end what it is doing. This base class says nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from torchrepro.text import count_of


@dataclass(frozen=True)
class Status:
    """Of one step of a long command. What is left is an estimate."""

    step: str
    done: int  # probes
    left: int
    seconds_left: float

    def __str__(self) -> str:
        done, seconds = count_of(self.done, "probe"), self.seconds_left
        if not self.left:
            return f"{self.step}: {done} done."
        time = f"{max(seconds, 1):.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
        return f"{self.step}: {done} done, about {self.left} more, about {time} left."


class Progress:
    @staticmethod
    def calling(listener: Callable[[str], object]) -> "Progress":
        """One that passes each note, and the title of each slow step, to a function."""
        return _Calling(listener)

    def about(self, name: str) -> "Progress":
        """For one of several things that go on at once."""
        return _Named(self, name)

    def note(self, message: str) -> None:
        """Something the user should read."""

    def status(self, status: Status) -> None:
        """After each probe of a long command."""

    def output(self, text: str) -> None:
        """Lines that a script has just printed, if `verbose` asks for them."""

    @contextmanager
    def task(self, title: str, size: int | None = None) -> Iterator[Callable[[int], None]]:
        """A slow step. With a `size`, the callback takes the bytes done so far."""
        yield lambda done: None

    @contextmanager
    def spinner(self, title: str) -> Iterator[None]:
        """A step that is worth showing only while it lasts."""
        yield


Listener = Callable[[str], object] | Progress | None


def progress_for(listener: Listener) -> Progress:
    if listener is None or isinstance(listener, Progress):
        return listener or Progress()
    return Progress.calling(listener)


class _Calling(Progress):
    def __init__(self, listener: Callable[[str], object]) -> None:
        self._listener = listener

    def note(self, message: str) -> None:
        self._listener(message)

    def status(self, status: Status) -> None:
        self._listener(str(status))

    def output(self, text: str) -> None:
        for line in text.splitlines():
            self._listener(line)

    @contextmanager
    def task(self, title: str, size: int | None = None) -> Iterator[Callable[[int], None]]:
        self._listener(title)
        yield lambda done: None


class _Named(Progress):
    def __init__(self, progress: Progress, name: str) -> None:
        self._progress, self._name = progress, name

    def note(self, message: str) -> None:
        self._progress.note(f"{self._name}: {message}")

    def status(self, status: Status) -> None:
        self._progress.status(replace(status, step=f"{self._name}: {status.step}"))

    def output(self, text: str) -> None:
        self._progress.output("".join(f"{self._name}: {line}\n" for line in text.splitlines()))

    @contextmanager
    def task(self, title: str, size: int | None = None) -> Iterator[Callable[[int], None]]:
        with self._progress.task(title, size) as update:
            yield update

    @contextmanager
    def spinner(self, title: str) -> Iterator[None]:
        with self._progress.spinner(f"{self._name}: {title}"):
            yield
