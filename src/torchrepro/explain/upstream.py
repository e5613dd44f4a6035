"""Where the commits between two sides are to be found."""

import re
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from torchrepro.commits.fetching import open_repository
from torchrepro.commits.places import history_place
from torchrepro.commits.repository import Repository
from torchrepro.commits.span import Span, span_between
from torchrepro.errors import UnavailableError
from torchrepro.explain.sides import Baseline, Sides
from torchrepro.settings.settings import Settings
from torchrepro.stacks.checkouts import Checkout
from torchrepro.stacks.store import Store

_ISSUE = re.compile(r"/pytorch/pytorch/issues/(\d{1,9})\b", re.IGNORECASE)


@dataclass(frozen=True)
class Upstream:
    pytorch: Path | str | None = None  # a checkout, or an address
    checkout: Checkout | None = None  # of the package whose commits are searched, if one is
    issue: int | None = None  # in PyTorch's tracker

    @staticmethod
    def of(settings: Settings, report_address: str = "") -> "Upstream":
        """Raises UsageError for a history that cannot be read."""
        if settings.moving:
            return Upstream(checkout=settings.moving[0])
        issue = _ISSUE.search(report_address)
        return Upstream(history_place(settings.history), issue=int(issue[1]) if issue else None)

    def span(self, sides: Sides, store: Store) -> Span | None:
        """None where no history is wanted. Raises UnavailableError where it cannot be had."""
        if self.checkout:
            ends = (side.record.setup.commits[-1].sha for side in (sides.older, sides.newer))
            return Span(
                Repository(self.checkout.path), next(ends), next(ends), along_first_parents=True
            )
        if self.pytorch is None or not differ_in_torch(sides):
            return None
        names = _names_of(sides.older), _names_of(sides.newer)
        return span_between(open_repository(self.pytorch, store), *names)


def differ_in_torch(sides: Sides) -> bool:
    return sides.bad.request.stack.torch != sides.good.request.stack.torch


def _names_of(side: Baseline) -> list[str]:
    """The wheel's own word comes first, since the tags of 1.1.0 and 1.3.0 are later commits."""
    described = side.tree.source("torch/version.py")
    names = (
        re.findall(r"(?m)^git_version\b.*= ['\"]([0-9a-f]{40})", described.text)
        if described
        else []
    )
    try:
        version = Version(side.record.setup.stack.torch)
        names += [] if version.is_prerelease else [f"refs/tags/v{version.base_version}"]
    except InvalidVersion:
        pass
    if not names:
        raise UnavailableError(f"{side.label} does not say which commit it was built from.")
    return names
