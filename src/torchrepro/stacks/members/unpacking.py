"""Unpacking spans of a wheel as they arrive. zipfile can neither stream nor leave holes."""

import struct
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from itertools import chain
from pathlib import Path

from isal import isal_zlib

from torchrepro.errors import UnavailableError
from torchrepro.stacks.concurrent_steps import Tick
from torchrepro.stacks.members.layout import MachineCode, Span
from torchrepro.stacks.members.remote import (
    Member,
    NoRangesError,
    checked_chunks_of,
    open_a_connection,
)

_LOCAL_HEADER = struct.Struct("<26xHH")  # the lengths of the name and of the extra field
_CONNECTIONS = 3
_TRIES = 3
_MOST_AT_ONCE = 1 << 20


class _Stream:
    def __init__(self, chunks: Iterator[bytes], position: int, check: Tick) -> None:
        self._chunks, self.position, self._check = chunks, position, check
        self._rest = memoryview(b"")

    def take(self, size: int) -> Iterator[memoryview]:
        self.position += size
        while size > 0:
            self._check()
            if not (rest := self._rest or memoryview(next(self._chunks, b""))):
                raise UnavailableError("A range of it ended early.")
            self._rest = rest[size:]
            yield rest[:size]
            size -= len(rest)

    def skip(self, size: int) -> None:
        for _ in self.take(size):
            pass


def contents_of(
    member: Member, chunks: Iterator[bytes], position: int
) -> Iterator[bytes | memoryview]:
    """`chunks` start at `position` of the wheel."""
    return _contents(member, _Stream(chunks, position, lambda: None))


def _contents(member: Member, stream: _Stream) -> Iterator[bytes | memoryview]:
    stream.skip(member.start - stream.position)
    stream.skip(sum(_LOCAL_HEADER.unpack(b"".join(stream.take(_LOCAL_HEADER.size)))))
    packed = stream.take(member.packed_size)
    if not member.is_packed:
        yield from packed
        return
    inflating, left = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS), member.size
    try:
        for piece in chain(packed, [b""]):
            while data := inflating.decompress(piece, _MOST_AT_ONCE):
                if (left := left - len(data)) < 0:  # its hash is known only at the end
                    raise UnavailableError("A range of it unpacks to more than it should.")
                yield data
                piece = inflating.unconsumed_tail
    except isal_zlib.error:  # type: ignore[misc]  # its stub has an instance
        raise UnavailableError("A range of it cannot be unpacked.") from None


def write_file(
    path: Path, pieces: Iterable[bytes | memoryview], hole: MachineCode | None = None
) -> None:
    """The hole reads as zeros, and takes no room."""
    with path.open("wb") as file:
        at = 0
        for piece in pieces:
            end = at + len(piece)
            if hole and at < hole.end and hole.start < end:
                file.write(piece[: max(hole.start - at, 0)])
                file.seek(min(end, hole.end))
                file.write(piece[hole.end - at :])
            else:
                file.write(piece)
            at = end


def unpack(
    url: str,
    spans: Sequence[Span],
    members: Sequence[Member],
    holes: Sequence[MachineCode],
    target: Path,
    on_tick: Tick,
) -> None:
    """`members` come from a directory that has been checked, so their names are safe.

    After an error, a stalled thread may still write to `target`, which must not be used again.
    """
    hole_in = {each.member: each for each in holes}

    def unpack_span(span: Span, check: Tick) -> None:
        within = [each for each in members if span.start <= each.start < span.end]
        for folder in {each.name.rpartition("/")[0] for each in within}:
            (target / folder).mkdir(parents=True, exist_ok=True)
        with checked_chunks_of(url, span) as chunks:
            stream = _Stream(chunks, span.start, check)
            for member in within:
                check()
                path = target / member.name
                write_file(path, _contents(member, stream), hole_in.get(member.name))
                if member.is_executable:
                    path.chmod(0o755)

    def with_retries(span: Span, check: Tick) -> None:
        for tries_left in reversed(range(_TRIES)):
            try:
                return unpack_span(span, check)
            except UnavailableError as error:
                if not tries_left or isinstance(error, NoRangesError):
                    raise NoRangesError(str(error)) from None
                check()
        return None

    _for_each(url, sorted(spans, key=lambda each: -each.size), with_retries, on_tick)


def _for_each(
    url: str, spans: Sequence[Span], work: Callable[[Span, Tick], None], on_tick: Tick
) -> None:
    """In daemon threads, so that a stalled connection cannot hold up a Ctrl-C."""
    jobs, stopping = [(span, Future[None]()) for span in spans], threading.Event()
    waiting, running = iter(jobs), {outcome for _, outcome in jobs}

    def check() -> None:
        if stopping.is_set():
            raise InterruptedError

    def take_turns() -> None:
        # On a full line a name lookup can be lost, which costs seconds. No span waits for that.
        open_a_connection(url)
        for span, outcome in waiting:
            try:
                check()
                work(span, check)
                outcome.set_result(None)
            except Exception as error:  # for the thread that waits
                outcome.set_exception(error)

    try:
        for _ in range(_CONNECTIONS):
            threading.Thread(target=take_turns, daemon=True).start()
        while running:
            ended, running = wait(running, 0.5, FIRST_EXCEPTION)
            for outcome in ended:
                outcome.result()
            on_tick()
    finally:
        stopping.set()
        wait(running, 1)
