"""What a script has made or changed: in its own folder, and right in its /tmp."""

import base64
import itertools
import os
import stat
import zlib
from contextlib import suppress
from typing import Callable, Dict, Iterable, Iterator, List, Tuple

_MOST_NAMED = 2000
_PIECE = 1024 * 1024
_PIECES_IN_A_CHECKSUM = 64


class WrittenFiles:
    def __init__(self, scratch: str, work: str, ours: Iterable[str]) -> None:
        self._scratch, self._work, self._ours = scratch, work, tuple(ours)
        self._before = dict(self._states())

    def names(self) -> List[str]:
        """Folders too, so that what the script made for itself does not count as missing."""
        inside = (path for path, _ in self._changed() if path.startswith(self._work + "/"))
        return [os.path.relpath(path, self._work) for path in itertools.islice(inside, _MOST_NAMED)]

    def checksums(self) -> Dict[str, int]:
        found = {}
        for path in itertools.islice(self._files(), _MOST_NAMED):
            with suppress(OSError), open(path, "rb") as file:
                start = file.read(_PIECES_IN_A_CHECKSUM * _PIECE)
                found[path] = zlib.crc32(start, os.path.getsize(path))
        return dict(sorted(found.items()))

    def send(self, send: Callable[..., None]) -> None:
        for path in self._files():
            is_inside = path.startswith(self._work + "/")
            name = (
                os.path.relpath(path, self._work) if is_inside else "tmp/" + os.path.basename(path)
            )
            with suppress(OSError), open(path, "rb") as file:
                pieces = iter(lambda: file.read(_PIECE), b"")
                for piece in itertools.chain([b""], pieces):  # an empty file is sent too
                    send(file=name, data=base64.b64encode(piece).decode())

    def _files(self) -> Iterator[str]:
        """Links are passed over."""
        return (path for path, mode in self._changed() if stat.S_ISREG(mode))

    def _changed(self) -> Iterator[Tuple[str, int]]:
        return ((path, now[0]) for path, now in self._states() if self._before.get(path) != now)

    def _states(self) -> Iterator[Tuple[str, Tuple[int, int, int]]]:
        inside = (
            os.path.join(parent, name)
            for parent, folders, files in os.walk(self._work)
            for name in folders + files
        )
        beside = (os.path.join(self._scratch, name) for name in os.listdir(self._scratch))
        for path in itertools.chain(inside, (e for e in beside if not e.startswith(self._ours))):
            with suppress(OSError):
                found = os.lstat(path)
                yield path, (found.st_mode, found.st_size, found.st_mtime_ns)
