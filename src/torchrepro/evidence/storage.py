"""An evidence file: one record per line, appended as each probe ends."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import Record
from torchrepro.files import locked, write_atomically
from torchrepro.progress import Progress
from torchrepro.text import count_of

SUFFIX = ".evidence.jsonl"


def parse_line(line: bytes) -> Record | None:
    try:
        return Record.model_validate_json(line)
    except ValidationError:
        return None


class Evidence:
    """Holds the newest record of each set-up. Lines that cannot be read are never removed."""

    def __init__(self, path: Path, progress: Progress) -> None:
        self.path = path
        with self._errors():
            self._records, unreadable = self._read()
        if unreadable:
            progress.note(
                f"{path} has {count_of(len(unreadable), 'line')} that cannot be read: cut short, "
                "damaged, or from a newer torchrepro. They are kept, and not used."
            )

    def records(self) -> list[Record]:
        """Oldest first."""
        return sorted(self._records.values(), key=lambda record: record.date)

    def get(self, key: str) -> Record | None:
        return self._records.get(key)

    def add(self, records: Iterable[Record]) -> int:
        """Returns how many were news."""
        added = [record for record in records if _keep_newest(self._records, record)]
        if not added:
            return 0
        lines = b"".join(_line(record) + b"\n" for record in added)
        with self._writing(), self.path.open("a+b") as file:
            # A killed writer may have left half a line; do not join ours to it.
            if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
                lines = b"\n" + lines
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())
        return len(added)

    def compact(self) -> None:
        """Drop records that a newer run of the very same set-up has replaced."""
        with self._writing():
            self._records, unreadable = self._read()
            lines = [*unreadable, *map(_line, self.records())]
            text = b"".join(line + b"\n" for line in lines).decode(errors="surrogateescape")
            write_atomically(self.path, text)

    def _read(self) -> tuple[dict[str, Record], list[bytes]]:
        records: dict[str, Record] = {}
        unreadable = []
        if self.path.exists():
            with self.path.open("rb") as file:
                for line in filter(None, map(bytes.strip, file)):
                    if record := parse_line(line.removeprefix(b"\xef\xbb\xbf")):
                        _keep_newest(records, record)
                    else:
                        unreadable.append(line)
        return records, unreadable

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._errors():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.path.parent):
                yield

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UnavailableError(
                f"The evidence file {self.path} cannot be used ({error.strerror}). Earlier records "
                "are intact. Free some space, or choose another folder with --out."
            ) from None


def _line(record: Record) -> bytes:
    defaults_left_out = record.model_dump_json(exclude_defaults=True)
    return f'{{"format":{record.format},{defaults_left_out[1:]}'.encode()


def _keep_newest(records: dict[str, Record], record: Record) -> bool:
    key = record.setup.key
    known = records.get(key)
    if known and (known.date > record.date or known == record):
        return False
    records[key] = record
    return True
