"""Single Python files of a release that is not installed.

They are not checked against a hash, so they may guide a search and are never run.
"""

from functools import lru_cache
from itertools import islice

from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.locks import Wheel, torch_lock
from torchrepro.stacks.members.layout import layout_of
from torchrepro.stacks.members.remote import (
    Member,
    NoRangesError,
    address_of,
    chunks_of,
    members_of,
)
from torchrepro.stacks.members.unpacking import contents_of

_LONGEST_HEADER = 1024
_MOST_CHUNKS = 16  # more than any of these files fills


def torch_wheel(release: Release) -> Wheel:
    return next(wheel for wheel in torch_lock(release.version) if wheel.name == "torch")


@lru_cache(maxsize=8)
def python_files(torch: Wheel) -> dict[str, Member]:
    url, layout = address_of(torch), layout_of(torch)
    if layout is None:
        raise NoRangesError("Its members are not locked.")
    members = members_of(url, layout.directory)
    return {each.name: each for each in members if each.name.endswith((".py", ".pyi"))}


def text_of(torch: Wheel, path: str) -> str:
    """Empty if the wheel has no such file."""
    if (member := python_files(torch).get(path)) is None:
        return ""
    start = member.start
    with chunks_of(address_of(torch), start, start + _LONGEST_HEADER + member.packed_size) as got:
        packed = b"".join(islice(got, _MOST_CHUNKS))
    return b"".join(contents_of(member, iter([packed]), start)).decode(errors="replace")
