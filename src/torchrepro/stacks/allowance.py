"""One limit on all that a command downloads without its user having named it."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from torchrepro.errors import UsageError
from torchrepro.units import format_size

DEFAULT_LIMIT = 2_000_000_000
_MOST_NAMED = 8


@dataclass(frozen=True)
class Download:
    part: str  # its name among a layer's parts
    title: str
    size: int | None  # None when its index does not say


class Allowance:
    def __init__(self) -> None:
        self._granted: dict[str, int] = {}
        self._lock = threading.Lock()

    def grant(self, wanted: Sequence[Download], stored: Collection[str], limit: int) -> None:
        """All of them, or none: raises UsageError before a byte of any is fetched."""
        with self._lock:
            new = [e for e in wanted if e.part not in stored and e.part not in self._granted]
            if unknown := [each.title for each in new if each.size is None]:
                raise UsageError(
                    f"Your index gives no size for {', '.join(unknown)}, so --max-download cannot "
                    "be kept. Name the script's packages with --with."
                )
            sizes = {each.part: each.size or 0 for each in new}
            if new and sum(self._granted.values()) + sum(sizes.values()) > limit:
                raise UsageError(self._refusal(new, limit))
            self._granted |= sizes

    def _refusal(self, new: Sequence[Download], limit: int) -> str:
        largest = sorted(new, key=lambda each: -(each.size or 0))
        names = [f"{each.title} ({format_size(each.size or 0)})" for each in largest[:_MOST_NAMED]]
        names += [f"{len(new) - _MOST_NAMED} more"] if new[_MOST_NAMED:] else []
        before, size = sum(self._granted.values()), sum(each.size or 0 for each in new)
        earlier = f", after {format_size(before)} so far" if before else ""
        return (
            f"What was inferred would download {format_size(size)}{earlier}, and --max-download is "
            f"{format_size(limit)}: {', '.join(names)}. Raise that, or name what you want with "
            "--with and --model."
        )
