"""The files that commands write about one input, in a folder that may hold anything else."""

import hashlib
import os
from collections.abc import Iterator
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
    mark: str = ""  # by which a page that the ledger does not list is known to be this source's

    def write(self, ending: str, text: str) -> Path:
        with self._ledger() as ledger:
            name, path = self._place(ending, ledger, text)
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
                self._place(ending, ledger)[1].unlink(missing_ok=True)

    @property
    def _source(self) -> str:
        """By the way from the folder, so that the two can be moved together."""
        if isinstance(self.source, Path):
            return digest(os.path.relpath(self.source.resolve(), self.folder.resolve()))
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
        is_marked = bool(self.mark) and path.suffix == ".md" and self.mark in _text_of(path)
        return is_marked or (text is not None and sha256_of(path) == _sha256(text))


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def _text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
