"""Installing the next stack while a probe runs."""

import threading
from contextlib import suppress

from torchrepro.errors import TorchreproError
from torchrepro.stacks.parts import Parts
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import installed, resolve, with_only
from torchrepro.stacks.store import Store


class _CancelledError(Exception):
    pass


class Prefetcher:
    """One install at a time. Failures are dropped: the probe itself will meet and report them."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.spec: StackSpec | None = None
        self._has_ended: threading.Event | None = None  # unlike `join`, it survives a Ctrl-C
        self._cancelled = threading.Event()

    def start(self, spec: StackSpec, parts: Parts) -> None:
        if spec is not self.spec:
            self.stop()
            has_ended = threading.Event()
            threading.Thread(
                target=self._install, args=[spec, parts, has_ended], daemon=True
            ).start()
            self.spec, self._has_ended = spec, has_ended

    def stop(self) -> None:
        if self._has_ended:
            self._cancelled.set()
            self._has_ended.wait()
            self._cancelled.clear()
        self.spec = self._has_ended = None

    def _install(self, spec: StackSpec, parts: Parts, has_ended: threading.Event) -> None:
        def check() -> None:
            if self._cancelled.is_set():
                raise _CancelledError

        try:
            with suppress(TorchreproError, OSError, _CancelledError):
                stack = with_only(parts, resolve(spec, self.store, offline=True), self.store)
                with installed(stack, self.store, check):
                    pass
        finally:
            has_ended.set()
