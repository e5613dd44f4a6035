"""Reading ranges of a locked wheel from the user's index."""

import atexit
import io
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from http import HTTPStatus
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from torchrepro.errors import UnavailableError
from torchrepro.stacks.index import IndexFile, fetch, list_files, with_password
from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.members.layout import Span
from torchrepro.stacks.network import index_url, may_ask_the_index_for

if TYPE_CHECKING:
    import requests

_CHUNK = 1 << 18
_READING_A_DIRECTORY = threading.Lock()  # zipfile's entries take about 10 MB for one wheel


class Member(NamedTuple):
    name: str
    start: int  # of its header in the wheel
    packed_size: int
    size: int
    is_packed: bool
    is_executable: bool


class NoRangesError(UnavailableError):
    """The wheel must be fetched whole."""


@cache
def _torch_files(index: str) -> dict[str, IndexFile]:
    return {file.filename: file for file in list_files("torch", index)}


@cache
def _session() -> "requests.Session":
    """Its connections are kept, since a search asks for dozens of small ranges."""
    import requests

    atexit.register((session := requests.Session()).close)
    return session


def address_of(torch: Wheel) -> str:
    filename = f"torch-{torch.version}-{torch.build}.whl"
    if not may_ask_the_index_for(filename):
        raise NoRangesError("It is not to come from the index.")
    listed = _torch_files(index_url()).get(filename)
    if not listed or listed.sha256 not in (None, torch.sha256):
        raise NoRangesError("The index does not list that file.")
    return with_password(listed.url, [index_url()])


@contextmanager
def chunks_of(url: str, start: int, end: int) -> Iterator[Iterator[bytes]]:
    asked = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
    with fetch(url, asked, _session()) as response:
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            raise NoRangesError("The index serves no ranges.")
        yield response.iter_content(_CHUNK)


def open_a_connection(url: str) -> None:
    """It is kept for a later range, which will also meet any failure."""
    with suppress(UnavailableError), chunks_of(url, 0, 1) as chunks:
        b"".join(islice(chunks, 2))  # only one that was read to its end is kept


@contextmanager
def checked_chunks_of(url: str, span: Span) -> Iterator[Iterator[bytes]]:
    """What is made of them may be used only once the block has ended without an error."""
    hashed = sha256()

    def hashing(chunks: Iterator[bytes]) -> Iterator[bytes]:
        left = span.end - span.start
        for chunk in chunks:
            hashed.update(chunk)
            if (left := left - len(chunk)) < 0:
                return
            yield chunk

    with chunks_of(url, span.start, span.end) as chunks:
        yield (passing := hashing(chunks))
        for _ in passing:
            pass
    if hashed.hexdigest() != span.sha256:
        raise UnavailableError("A range of it does not match its locked hash.")


def members_of(url: str, directory: Span) -> list[Member]:
    """In the order in which the wheel holds them."""
    with checked_chunks_of(url, directory) as chunks:
        tail = b"".join(chunks)
    with _READING_A_DIRECTORY, zipfile.ZipFile(_Tail(tail, directory.start)) as archive:
        files = (_member(each) for each in archive.infolist() if not each.is_dir())
        return sorted(files, key=lambda each: each.start)


def _member(entry: zipfile.ZipInfo) -> Member:
    return Member(
        *(entry.filename, entry.header_offset, entry.compress_size, entry.file_size),
        is_packed=entry.compress_type != zipfile.ZIP_STORED,
        is_executable=bool(entry.external_attr >> 16 & 0o111),
    )


class _Tail(io.BytesIO):
    """The end of a file, at its true offsets."""

    def __init__(self, data: bytes, start: int) -> None:
        super().__init__(data)
        self._start = start

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return super().seek(offset - self._start * (whence == io.SEEK_SET), whence) + self._start

    def tell(self) -> int:
        return super().tell() + self._start
