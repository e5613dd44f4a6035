"""Installing the next stack while a probe runs."""

import threading
from contextlib import suppress

from torchrepro.errors import TorchreproError
from torchrepro.stacks.stack import StackSpec, installed, resolve
from torchrepro.stacks.store import Store


class _CancelledError(Exception):
    pass


class Prefetcher:
    """One install at a time. Failures are dropped: the probe itself will meet and report them."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.spec: StackSpec | None = None
        self._thread: threading.Thread | None = None
        self._cancelled = threading.Event()

    def start(self, spec: StackSpec) -> None:
        if spec is not self.spec:
            self.stop()
            self.spec = spec
            self._thread = threading.Thread(target=self._install, args=[spec], daemon=True)
            self._thread.start()

    def stop(self) -> None:
        if self._thread:
            self._cancelled.set()
            self._thread.join()
            self._cancelled.clear()
        self.spec = self._thread = None

    def _install(self, spec: StackSpec) -> None:
        def check() -> None:
            if self._cancelled.is_set():
                raise _CancelledError

        with (
            suppress(TorchreproError, OSError, _CancelledError),
            installed(resolve(spec, self.store, offline=True), self.store, check),
        ):
            pass
