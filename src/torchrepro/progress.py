"""How the library tells a front end what it is doing. This base class says nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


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

    @contextmanager
    def task(self, title: str, size: int | None = None) -> Iterator[Callable[[int], None]]:
        self._listener(title)
        yield lambda done: None


class _Named(Progress):
    def __init__(self, progress: Progress, name: str) -> None:
        self._progress, self._name = progress, name

    def note(self, message: str) -> None:
        self._progress.note(f"{self._name}: {message}")

    @contextmanager
    def task(self, title: str, size: int | None = None) -> Iterator[Callable[[int], None]]:
        with self._progress.task(title, size) as update:
            yield update

    @contextmanager
    def spinner(self, title: str) -> Iterator[None]:
        with self._progress.spinner(f"{self._name}: {title}"):
            yield
