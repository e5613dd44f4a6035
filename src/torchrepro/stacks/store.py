"""The store: unpacked layers on disk, shared by any number of processes.

A layer is built in a scratch folder and renamed into place, so it is whole or absent. Users hold
a shared lock on it, and eviction needs the exclusive one.
"""

import json
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from platformdirs import user_cache_path
from pydantic import TypeAdapter

from torchrepro.errors import UnavailableError
from torchrepro.files import clear_abandoned, file_sizes, locked, scratch_folder, write_atomically
from torchrepro.progress import Progress
from torchrepro.stacks.allowance import Allowance
from torchrepro.stacks.integrity import (
    DESCRIPTION,
    first_change,
    seal,
    seal_new_bytecode,
    trust_as_it_is,
)
from torchrepro.units import format_size, parse_size

Kept = TypeVar("Kept")
PIECE = ":"  # in the name of a part that is a piece of the one named ahead of it
_DEFAULT_LIMIT = "30GB"
_HEADROOM = 200_000_000
_SHARE_FOR_PROGRESS = 0.02  # of an install's time, since measuring it walks every file


@dataclass(frozen=True)
class Site:
    """Where a layer is being built."""

    target: Path
    scratch: Path
    on_tick: Callable[[], None]


@dataclass(frozen=True)
class Layer:
    name: str  # ends in a digest of the contents
    title: str
    parts: Mapping[str, int]  # bytes by sha256; layers share equal parts through hard links
    build: Callable[[Site], None]
    # Adds bytecode to its folder. That is worth the time only once it is used a second time.
    finish: Callable[[Path, Callable[[], None]], None] | None = None


@dataclass(frozen=True)
class StoredLayer:
    name: str
    title: str
    parts: Mapping[str, int]
    last_used: float
    path: Path


def total_size(layers: list[StoredLayer], adding: Mapping[str, int] | None = None) -> int:
    parts = {part: size for layer in layers for part, size in layer.parts.items()}
    parts |= adding or {}
    return sum(n for part, n in parts.items() if PIECE not in part or _whole_of(part) not in parts)


def _whole_of(part: str) -> str:
    return part.partition(PIECE)[0]


def _is_among(parts: Collection[str], others: Collection[str]) -> bool:
    return bool(parts) and all(part in others or _whole_of(part) in others for part in parts)


class Store:
    def __init__(self, root: Path, limit: int, progress: Progress) -> None:
        self.root = root.expanduser().resolve()
        self.limit = limit
        self.progress = progress
        self.allowance = Allowance()  # a store is opened for one case of one command
        self.missing_models: set[str] = set()  # that were inferred, and are not asked for again
        self._said: set[str] = set()
        self._layers = self.root / "layers"
        self._checked: set[str] | None = None  # layers, within `checking_once`
        self.histories = self.root / "histories"  # git repositories, which the limit leaves alone
        try:
            for folder in ("layers", "locks", "scratch"):
                (self.root / folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UnavailableError(
                f"The store {self.root} cannot be made ({error.strerror}). "
                "Set TORCHREPRO_CACHE to a folder that you can write."
            ) from None

    @classmethod
    def from_environment(cls, progress: Progress) -> "Store":
        root = os.environ.get("TORCHREPRO_CACHE") or user_cache_path("torchrepro")
        limit = os.environ.get("TORCHREPRO_CACHE_LIMIT") or _DEFAULT_LIMIT
        return cls(Path(root), parse_size(limit, "TORCHREPRO_CACHE_LIMIT"), progress)

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.progress.note(message)

    def scratch(self) -> AbstractContextManager[Path]:
        return scratch_folder(self.root / "scratch")

    def remembered(self, name: str, kind: type[Kept], look_up: Callable[[], Kept]) -> Kept:
        """An answer that is looked up once, so that later runs get the same and work offline."""
        path, form = self.root / name, TypeAdapter(kind)
        with suppress(OSError, ValueError):
            return form.validate_json(path.read_bytes())
        write_atomically(path, form.dump_json(found := look_up()).decode())
        return found

    def has(self, layer: Layer) -> bool:
        """Whether it can be had with no download: it is stored, or other layers hold its parts."""
        return self.has_built(layer) or self.has_parts(layer.parts)

    def has_built(self, layer: Layer) -> bool:
        return (self._layers / layer.name / DESCRIPTION).exists()

    def has_parts(self, parts: Collection[str]) -> bool:
        return _is_among(parts, self.stored_parts())

    def stored_parts(self) -> set[str]:
        return {part for each in self.contents() for part in each.parts}

    def verify(self) -> dict[str, str | None]:
        """By title, what has changed in each layer, by its hashes. A changed one is removed."""
        changes = {}
        for layer in self.contents():
            with self.hold(layer.name), self.progress.task(f"Checking {layer.title}"):
                change = first_change(layer.path, thorough=True) if layer.path.exists() else None
            if change:
                (layer.path / DESCRIPTION).unlink(missing_ok=True)  # for when it is in use
                self.evict(layer)
            changes[f"{layer.title} [{layer.name[-6:]}]"] = change
        return changes

    def contents(self) -> list[StoredLayer]:
        """Least recently used first. A layer with a damaged description sorts ahead of all."""
        found = []
        for path in self._layers.iterdir():
            try:
                described = json.loads((path / DESCRIPTION).read_bytes())
                title, parts = described["title"], dict(described["parts"])
                found.append(StoredLayer(path.name, title, parts, path.stat().st_mtime, path))
            except (OSError, ValueError, KeyError, TypeError):
                size = sum(file_sizes(path).values())
                found.append(
                    StoredLayer(path.name, f"{path.name} (damaged)", {path.name: size}, 0, path)
                )
        return sorted(found, key=lambda layer: layer.last_used)

    def hold(self, name: str) -> AbstractContextManager[bool]:
        """Keep a layer from being evicted."""
        return locked(self.root / "locks" / name, shared=True)

    @contextmanager
    def use(self, layer: Layer, on_tick: Callable[[], None] = lambda: None) -> Iterator[Path]:
        """The layer's folder, installed if need be. `on_tick` may raise to stop an install."""
        path = self._layers / layer.name
        with self.hold(layer.name):
            was_built = self.has_built(layer)
            is_trusted = layer.name in (self._checked or ()) and (path / DESCRIPTION).exists()
            if not is_trusted and first_change(path):
                with locked(self.root / "locks" / f"{layer.name}.install"):
                    if change := first_change(path):
                        self._install(layer, path, change, on_tick)
            if was_built and layer.finish:
                with suppress(OSError):  # the store may be read-only
                    self._finish(layer, path, on_tick)
            if self._checked is not None:
                self._checked.add(layer.name)
            with suppress(OSError):
                os.utime(path)
            yield path

    @contextmanager
    def checking_once(self) -> Iterator[None]:
        """For many short probes that cannot write to the store. A check looks at every file."""
        self._checked = set()
        try:
            yield
        finally:
            self._checked = None

    def evict(self, layer: StoredLayer) -> bool:
        """Remove a layer unless it is in use."""
        with locked(self.root / "locks" / layer.name, wait=False) as held:
            if held:
                self._discard(layer.path)
            return held

    def prune(self, limit: int, adding: Mapping[str, int] | None = None) -> list[StoredLayer]:
        """Evict the least recently used layers until the rest, with `adding`, fit the limit."""
        clear_abandoned(self.root / "scratch")
        kept, evicted = self.contents(), []
        for layer in list(kept):
            if limit and total_size(kept, adding) <= limit:
                break
            if adding and _is_among(layer.parts, adding):
                continue  # it would free nothing, and its parts would be downloaded again
            if self.evict(layer):
                kept.remove(layer)
                evicted.append(layer)
        return evicted

    def require_space(self, needed: int, purpose: str) -> None:
        free = shutil.disk_usage(self.root).free
        if free < needed + _HEADROOM:
            raise UnavailableError(
                f"{purpose} needs {format_size(needed + _HEADROOM)} and the store's disk has "
                f"{format_size(free)} free. Run `torchrepro cache prune --all`, or set "
                "TORCHREPRO_CACHE to a folder on a larger disk."
            )

    def _discard(self, path: Path) -> None:
        with self.scratch() as bin_, suppress(FileNotFoundError):
            path.rename(bin_ / path.name)

    def _install(self, layer: Layer, path: Path, change: str, on_tick: Callable[[], None]) -> None:
        if path.exists():
            self.progress.note(
                f"{layer.title} is damaged in the store ({change}); installing it again."
            )
            self._discard(path)
        if not self.has_parts(layer.parts):
            self._make_room(layer.parts)
        stored = self.contents()
        self.require_space(total_size(stored, layer.parts) - total_size(stored), layer.title)
        size = sum(layer.parts.values())
        with self.scratch() as scratch, self.progress.task(f"Installing {layer.title}", size) as at:
            next_look = 0.0

            def tick() -> None:
                nonlocal next_look
                on_tick()
                if (now := time.monotonic()) >= next_look:
                    at(min(size, sum(file_sizes(scratch).values())))
                    next_look = now + (time.monotonic() - now) / _SHARE_FOR_PROGRESS

            target = scratch / "layer"
            try:
                target.mkdir()
                layer.build(Site(target, scratch, tick))
                _seal(layer, target)
                target.rename(path)
            except OSError as error:
                raise UnavailableError(
                    f"{layer.title} could not be written to the store ({error.strerror}). "
                    "Free some space with `torchrepro cache prune --all` and try again."
                ) from None
        trust_as_it_is(path)
        self._make_room({})  # another process may have installed meanwhile

    def _finish(self, layer: Layer, path: Path, on_tick: Callable[[], None]) -> None:
        with locked(self.root / "locks" / f"{layer.name}.finish"):
            described = json.loads((path / DESCRIPTION).read_bytes())
            if layer.finish and not described.get("finished"):
                layer.finish(path, on_tick)
                seal_new_bytecode(path)
                write_atomically(path / DESCRIPTION, json.dumps(described | {"finished": True}))

    def _make_room(self, adding: Mapping[str, int]) -> None:
        for evicted in self.prune(self.limit, adding):
            self.progress.note(f"Evicted {evicted.title} to stay under {format_size(self.limit)}.")


def _seal(layer: Layer, folder: Path) -> None:
    sizes = file_sizes(folder)
    parts = layer.parts if len(layer.parts) > 1 else dict.fromkeys(layer.parts, sum(sizes.values()))
    described = json.dumps({"title": layer.title, "parts": dict(parts)})
    (folder / DESCRIPTION).write_text(described, encoding="utf-8")
    seal(folder, sizes)
