"""A script's stdout and stderr: each by itself, and both as a terminal would show them."""

import os
import select
from typing import Any, Callable, Dict, Mapping, Optional

KEPT_BYTES = 64 * 1024  # at each end
_LARGEST_PIPE = 1024 * 1024


class CappedLog:
    def __init__(self) -> None:
        self.head, self.tail, self.size = b"", b"", 0

    def add(self, chunk: bytes) -> None:
        room = KEPT_BYTES - len(self.head)
        self.head += chunk[:room]
        self.tail = (self.tail + chunk[room:])[-KEPT_BYTES:]
        self.size += len(chunk)

    @property
    def omitted(self) -> int:
        return self.size - len(self.head) - len(self.tail)

    def text(self) -> str:
        gap = "\n[{} bytes left out]\n".format(self.omitted) if self.omitted else ""
        return (self.head + gap.encode() + self.tail).decode("utf-8", "replace")


class Streams:
    """They are joined by whole lines, in the order in which their pipes became ready."""

    def __init__(self, pipes: Mapping[int, str], send: Optional[Callable[..., None]]) -> None:
        self._open, self._send = dict(pipes), send
        self._logs = {name: CappedLog() for name in ("output", *pipes.values())}
        self._unfinished = dict.fromkeys(pipes.values(), b"")
        self._ready = select.epoll()
        for pipe in pipes:
            os.set_blocking(pipe, False)
            self._ready.register(pipe, select.EPOLLIN | select.EPOLLET)

    def gather(self) -> None:
        """Waits a moment for output."""
        for pipe, events in self._ready.poll(0.05 if self._open else 0.005):
            while self._read(pipe) and events & select.EPOLLHUP:
                pass

    def finish(self) -> Dict[str, Any]:
        """Once every writer has ended."""
        while self._open:
            self.gather()
        texts = {name: log.text() for name, log in self._logs.items()}
        return dict(texts, omitted_bytes=self._logs["output"].omitted)

    def _read(self, pipe: int) -> bool:
        try:
            chunk = os.read(pipe, _LARGEST_PIPE)
        except BlockingIOError:
            return False
        name = self._open[pipe]
        self._logs[name].add(chunk)
        text = self._unfinished[name] + chunk
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        if not chunk or len(text) - end > KEPT_BYTES:
            end = len(text)
        self._unfinished[name] = text[end:]
        self._logs["output"].add(text[:end])
        if self._send and end:
            self._send(text=text[:end].decode("utf-8", "replace"))
        if not chunk:
            self._ready.unregister(pipe)
            del self._open[pipe]
        return bool(chunk)
