"""Byte sizes as people write them."""

import re

from torchrepro.errors import UsageError

_PREFIXES = " KMGT"


def parse_size(text: str, setting: str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([KMGT])(I?))?B?", text.strip().upper())
    if not found:
        raise UsageError(f"{setting} is {text!r}, which is not a size. Write 512MB or 30GB, say.")
    number, prefix, binary = found.groups()
    return int(float(number) * (1024 if binary else 1000) ** _PREFIXES.index(prefix or " "))


def format_size(size: int) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e3:.0f} kB" if 0 < size < 1e6 else f"{size / 1e6:.0f} MB"
