"""The files that commands write about one input, in a folder that may hold anything else."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from pydantic import BaseModel, ConfigDict, TypeAdapter

from torchrepro.files import digest, locked, sha256_of, write_atomically

LEDGER = ".torchrepro-written.json"


class _Entry(BaseModel):
    model_config = ConfigDict(defer_build=True)

    source: str  # a digest, since the folder may be published
    name: str
    contents: list[str]  # the last two, since a kill can come between the ledger and the file


_Ledger = dict[str, _Entry]  # by file name


@dataclass(frozen=True)
class Outputs:
    """A file is replaced only if we wrote it for the same source, and nobody has edited it.

    Otherwise the name gets a number: bug.md, bug-2.md and so on.
    """

    folder: Path
    name: str
    source: Path | str  # the input's file, or else what tells it from others
    part: str = ""  # of that file, as one test is
    marks: Sequence[str] = ()  # all are in a page about this source, even if no ledger lists it

    def write(self, ending: str, text: str) -> Path:
        with self._ledger() as ledger:
            name, path = self._place(ending, ledger, text)
            _keep_if_unlisted(path, ledger, text)
            contents = [_sha256(text), *([sha256_of(path)] if path.is_file() else [])]
            ledger[path.name] = _Entry(source=self._source, name=name, contents=contents)
            write_atomically(self.folder / LEDGER, TypeAdapter(_Ledger).dump_json(ledger).decode())
            write_atomically(path, text)
        return path

    def read(self, ending: str) -> str:
        """What `write` would replace; empty if nothing."""
        with self._ledger() as ledger, suppress(FileNotFoundError):
            return _text_of(self._place(ending, ledger)[1])
        return ""

    def remove(self, ending: str) -> None:
        if self.folder.is_dir():
            with self._ledger() as ledger:
                path = self._place(ending, ledger)[1]
                _keep_if_unlisted(path, ledger, "")
                path.unlink(missing_ok=True)

    @property
    def _source(self) -> str:
        """By the way from the folder, so that the two can be moved together."""
        if isinstance(self.source, Path):
            return digest(os.path.relpath(self.source.resolve(), self.folder.resolve()), self.part)
        return digest(None, self.source)

    @contextmanager
    def _ledger(self) -> Iterator[_Ledger]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder):
            listed: _Ledger = {}
            with suppress(OSError, ValueError):
                listed = TypeAdapter(_Ledger).validate_json((self.folder / LEDGER).read_bytes())
            yield {file: entry for file, entry in listed.items() if (self.folder / file).exists()}

    def _place(self, ending: str, ledger: _Ledger, text: str | None = None) -> tuple[str, Path]:
        source = self._source
        others = {entry.name for entry in ledger.values() if entry.source != source}
        own = {entry.name for entry in ledger.values() if entry.source == source}
        for number in count(1):
            name = self.name if number == 1 else f"{self.name}-{number}"
            path = self.folder / f"{name}{ending}".replace("/", "-")
            if (name in own or name not in others) and self._is_free(path, ledger, text):
                break
        return name, path

    def _is_free(self, path: Path, ledger: _Ledger, text: str | None) -> bool:
        if path.is_symlink() or not path.is_file():
            return not os.path.lexists(path)
        if entry := ledger.get(path.name):
            return entry.source == self._source and sha256_of(path) in entry.contents
        page = _text_of(path) if self.marks and path.suffix == ".md" else ""
        is_marked = bool(page) and all(mark in page for mark in self.marks)
        return is_marked or (text is not None and sha256_of(path) == _sha256(text))


def _keep_if_unlisted(path: Path, ledger: _Ledger, text: str) -> None:
    """Such a page gives up its name, and is kept, since somebody may have edited it."""
    if path.is_file() and path.name not in ledger and sha256_of(path) != _sha256(text):
        names = (path.with_stem(f"{path.stem}-earlier-{number}") for number in count(1))
        path.rename(next(each for each in names if not os.path.lexists(each)))


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def _text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
