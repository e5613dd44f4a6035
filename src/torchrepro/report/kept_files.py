"""Handing over the files that a script wrote, without replacing any that are the user's."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from torchrepro.files import digest, sha256_of, write_atomically

LEDGER = ".torchrepro-kept.txt"  # a digest of each file's path and contents


def hand_over(written: Path, folder: Path, ledger: Path) -> list[Path]:
    """A file is replaced only if an earlier run left it there, and nobody has changed it since."""
    ours, kept = set[str](), []
    with suppress(FileNotFoundError):
        ours = {*ledger.read_text(encoding="ascii", errors="replace").split()}
    for file in sorted(each for each in written.rglob("*") if each.is_file()):
        wanted = _in_real_folders(folder, file.relative_to(written))
        contents = sha256_of(file)
        path = next(each for each in _names_for(wanted) if _is_free(each, contents, ours))
        is_the_users = path.exists() and _mark(path) not in ours
        if not is_the_users:
            ours -= {_mark(path)} if path.exists() else set()
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, path)
            ours.add(_mark(path))
        kept.append(path)
    if kept:
        write_atomically(ledger, "\n".join(sorted(ours)))
    return kept


def _in_real_folders(folder: Path, name: Path) -> Path:
    """A link could lead out of the folder, and a file may stand where a folder is wanted."""
    for part in name.parent.parts:
        places = _names_for(folder / part)
        folder = next(e for e in places if not e.is_symlink() and (e.is_dir() or not e.exists()))
    return folder / name.name


def _names_for(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in count(2))


def _is_free(path: Path, contents: str, ours: set[str]) -> bool:
    if path.is_symlink() or not path.is_file():
        return not os.path.lexists(path)
    return _mark(path) in ours or sha256_of(path) == contents


def _mark(path: Path) -> str:
    return digest(str(path.resolve()), sha256_of(path))
