"""Whether the files of a stored layer are still those that were installed."""

import base64
import csv
import hashlib
import json
import os
import re
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from torchrepro.files import file_sizes, sha256_of, write_atomically

DESCRIPTION = "layer.json"
_SIZES, _HASHES, _CHECKED = "files.json", "hashes.json", "checked"
_BLOCK, _OF_BLOCKS = 1 << 20, "blocks:"
_CLOCK_TICK = 10_000_000  # nanoseconds by which the dates of files may lag
# Headers, manuals and terminal tables are most of the files, and no probe reads them.
# Python's own library gets its bytecode later.
_UNLISTED = re.compile(r"^share/|\.h$|^lib/python.*\.pyc$")
_MAY_APPEAR = re.compile(
    rf"\.?({DESCRIPTION}|{_SIZES}|{_HASHES}|{_CHECKED})(\.\w+)?|.*\.pyc(\.\d+)?"
)


def seal(folder: Path, sizes: Mapping[str, int]) -> None:
    """`sizes` are those of all its files."""
    listed = {name: size for name, size in sizes.items() if not _UNLISTED.search(name)}
    (folder / _SIZES).write_text(json.dumps(listed), encoding="utf-8")
    _record_hashes(folder, listed)


def seal_new_bytecode(folder: Path) -> None:
    sizes, hashes = (json.loads((folder / each).read_bytes()) for each in (_SIZES, _HASHES))
    new = {
        n: size for n, size in file_sizes(folder).items() if n.endswith(".pyc") and n not in sizes
    }
    # The hashes go first, for a check that runs meanwhile.
    write_atomically(folder / _HASHES, json.dumps(hashes | {n: _hash(folder / n) for n in new}))
    write_atomically(folder / _SIZES, json.dumps(sizes | new))


def trust_as_it_is(folder: Path) -> None:
    """For a new layer, once its installer's links to its files are gone: that touches them all."""
    (folder / _CHECKED).touch()


def first_change(folder: Path, *, thorough: bool = False) -> str | None:
    """A file that is gone, new or different, in words.

    Unless `thorough`, only files whose inode has changed since the last check are read. No
    program can set that time back.
    """
    begun = time.time_ns() - _CLOCK_TICK  # so that a change during this check is seen by the next
    try:
        json.loads((folder / DESCRIPTION).read_bytes())
        sizes: dict[str, int] = json.loads((folder / _SIZES).read_bytes())
        has_a_date = not thorough and (folder / _CHECKED).exists()
        since = (folder / _CHECKED).stat().st_mtime_ns if has_a_date else 0
        touched = []
        for name, size in sizes.items():
            if (state := os.lstat(f"{folder}/{name}")).st_size != size:
                return f"{name} has another size"
            if state.st_ctime_ns >= since:
                touched.append(name)
        if new := next(_new_files(folder, sizes, since), None):
            return f"{new} was added"
        return _first_with_other_bytes(folder, sizes, touched, begun) if touched else None
    except FileNotFoundError as error:
        return f"{os.path.relpath(error.filename, folder)} is missing"
    except (OSError, ValueError, AttributeError, KeyError):
        return "its list of files cannot be read"


def _first_with_other_bytes(
    folder: Path, sizes: Mapping[str, int], names: Collection[str], begun: int
) -> str | None:
    if not (folder / _HASHES).exists():
        _record_hashes(folder, sizes)
    hashes = json.loads((folder / _HASHES).read_bytes())
    other = next((name for name in names if not _has_hash(folder / name, hashes[name])), None)
    if other is None:
        with suppress(OSError):  # the store may be read-only
            (folder / _CHECKED).touch()
            os.utime(folder / _CHECKED, ns=(begun, begun))
    return other and f"{other} does not have its hash"


def _new_files(folder: Path, known: Collection[str], since: int) -> Iterator[str]:
    """A sitecustomize.py or a second torch would change a run as an edit does."""
    folders = {name.rpartition("/")[0] for name in known}
    for name in [*folders]:
        while (name := name.rpartition("/")[0]) not in folders:
            folders.add(name)
    for parent in (each for each in folders if os.lstat(f"{folder}/{each}").st_ctime_ns >= since):
        for entry in list(os.scandir(folder / parent)):
            name = f"{parent}/{entry.name}".lstrip("/")
            if name in known or name in folders or name == "share":
                continue
            if (
                entry.is_symlink()
                and entry.is_dir()
                and Path(entry).resolve().is_relative_to(folder)
            ):
                continue  # another name for a folder that is checked
            below = [f"{name}/{each}" for each in file_sizes(Path(entry))]
            for file in below if entry.is_dir() else [name]:
                if not _UNLISTED.search(file) and not _MAY_APPEAR.fullmatch(file):
                    yield file


def _record_hashes(folder: Path, sizes: Mapping[str, int]) -> None:
    """A wheel brings those of its files, which spares reading gigabytes.

    Some wheels had their metadata edited afterwards, and some write over another's file.
    """
    recorded: dict[str, str] = {}
    for record in folder.glob("site-packages/*.dist-info/RECORD"):
        with record.open(encoding="utf-8", errors="replace", newline="") as file:
            for path, hashed, size in (row for row in csv.reader(file) if len(row) == 3):
                name = f"site-packages/{path}"
                is_sound = size == str(sizes.get(name)) and ".dist-info/" not in name
                if is_sound and re.fullmatch(r"sha256=[\w-]{43}", hashed):
                    sha256 = base64.urlsafe_b64decode(f"{hashed[7:]}=").hex()
                    recorded[name] = sha256 if recorded.get(name, sha256) == sha256 else ""
    hashes = {name: recorded.get(name) or _new_hash(folder / name) for name in sizes}
    write_atomically(folder / _HASHES, json.dumps(hashes))


def _hash(path: Path) -> str:
    return str(path.readlink()) if path.is_symlink() else sha256_of(path)


def _new_hash(path: Path) -> str:
    state = path.lstat()
    has_a_hole = state.st_size - state.st_blocks * 512 > _BLOCK
    return _hash_of_blocks(path) if has_a_hole else _hash(path)


def _has_hash(path: Path, known: str) -> bool:
    return known == (_hash_of_blocks if known.startswith(_OF_BLOCKS) else _hash)(path)


def _hash_of_blocks(path: Path) -> str:
    """Blocks of zeros are passed over, so a hole is not read, and a copy may fill it in."""
    hashed, zeros = hashlib.sha256(), bytes(_BLOCK)
    with path.open("rb", buffering=0) as file, suppress(OSError):  # once no data is left
        while True:
            at = file.seek(file.seek(file.tell(), os.SEEK_DATA) // _BLOCK * _BLOCK)
            if (block := file.read(_BLOCK)) != zeros[: len(block)]:
                hashed.update(b"%d:" % at + block)
    return _OF_BLOCKS + hashed.hexdigest()
