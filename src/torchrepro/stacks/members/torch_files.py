"""Putting the files of a locked torch in a layer: from other layers, by range, or else whole."""

import csv
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

from torchrepro.errors import UnavailableError
from torchrepro.files import file_sizes
from torchrepro.stacks import uv
from torchrepro.stacks.concurrent_steps import Tick
from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.members.layout import Layout, MachineCode, is_for_cuda
from torchrepro.stacks.members.remote import NoRangesError, address_of, members_of
from torchrepro.stacks.members.unpacking import unpack, write_file
from torchrepro.stacks.store import PIECE, Store
from torchrepro.stacks.wheels import link_files, move_into, sites_with

# "host" is all but the machine code for cards.
Extent = Literal["cpu", "host", "whole"]


@dataclass(frozen=True)
class TorchFiles:
    store: Store
    wheel: Wheel
    python: str
    layout: Layout
    extent: Extent

    @property
    def parts(self) -> dict[str, int]:
        if self.extent == "whole":
            return {self.wheel.sha256: self.wheel.size}
        parts = {self._piece("cpu"): self.layout.size(for_cuda=False)}
        if self.extent == "host":
            holes = sum(each.end - each.start for each in self._holes)
            parts[self._piece("host")] = self.layout.size(for_cuda=True) - holes
        return parts

    def install(self, target: Path, scratch: Path, on_tick: Tick) -> None:
        """Raises NoRangesError if only the CPU's files are wanted and they cannot be had alone."""
        groups = [False] if self.extent == "cpu" else [False, True]
        missing = [each for each in groups if not self._link(target, for_cuda=each)]
        try:
            if missing:
                self._fetch(missing, target, scratch, on_tick)
        except NoRangesError as error:
            self.store.say_once(f"torch's wheel is fetched whole. {error}")
            if self.extent == "cpu":
                raise
            shutil.rmtree(target, ignore_errors=True)
            requirement = f"{self.wheel.pin} --hash=sha256:{self.wheel.sha256}"
            uv.install([requirement], self.python, target, scratch, on_tick)
            for hole in self._holes:
                _hollow_out(target / hole.member, hole)
        self._forget_the_hashes_of_changed_files(target)

    @property
    def _holes(self) -> tuple[MachineCode, ...]:
        return self.layout.machine_code if self.extent == "host" else ()

    def _piece(self, extent: Extent) -> str:
        return f"{self.wheel.sha256}{PIECE}{extent}"

    def _fetch(self, groups: list[bool], target: Path, scratch: Path, on_tick: Tick) -> None:
        try:
            url = address_of(self.wheel)
            members = members_of(url, self.layout.directory)
        except UnavailableError as error:
            raise NoRangesError(str(error)) from None
        spans = [span for span in self.layout.spans if span.for_cuda in groups]
        unpacked = Path(mkdtemp(dir=scratch))
        unpack(url, spans, members, self._holes, unpacked, on_tick)
        target.mkdir(exist_ok=True)
        move_into(target, unpacked)

    def _link(self, target: Path, *, for_cuda: bool) -> bool:
        """A library with a hole must never get into a layer that is meant for cards."""
        piece = self._piece(self.extent if for_cuda else "cpu")
        for part in (piece, self.wheel.sha256):
            for source in sites_with(self.store, part):
                names = [name for name in _files_in(source) if is_for_cuda(name) == for_cuda]
                link_files(names, source, target)
                for hole in self._holes if for_cuda and part != piece else ():
                    _hollow_out(target / hole.member, hole)
                return True
        return False

    def _forget_the_hashes_of_changed_files(self, target: Path) -> None:
        """The store takes its hashes from RECORD, and reads any file that has none there."""
        record = next(target.glob("torch-*.dist-info/RECORD"))
        changed = {each.member for each in self.layout.machine_code}
        rows = [[row[0], "", ""] if row[0] in changed else row for row in _rows_of(record)]
        if self._holes:
            record.unlink()  # it may be a link
            with record.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(rows)


def _rows_of(record: Path) -> list[list[str]]:
    with record.open(encoding="utf-8", newline="") as file:
        return [row for row in csv.reader(file) if row]


def _files_in(site: Path) -> Iterator[str]:
    """Of torch's wheel, with their bytecode. RECORD misses some files of some wheels."""
    rows = _rows_of(next(site.glob("torch-*.dist-info/RECORD")))
    for folder in {row[0].partition("/")[0] for row in rows} - {"..", "bin"}:
        yield from (f"{folder}/{name}" for name in file_sizes(site / folder))


def _hollow_out(library: Path, hole: MachineCode) -> None:
    with library.open("rb") as whole:
        library.unlink()
        write_file(library, iter(partial(whole.read, 1 << 20), b""), hole)
