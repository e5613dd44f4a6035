"""Byte sizes as people write them."""

import re

from torchrepro.errors import UsageError

_SIZE = re.compile(r"(\d{1,30}(?:\.\d+)?)\s*(?:([KMGT])(I)?)?B?")


def parse_size(text: str, setting: str) -> int:
    if not (found := _SIZE.fullmatch(text.strip().upper())):
        raise UsageError(f"{setting} is {text!r}, which is not a size. Write 512MB or 30GB, say.")
    number, prefix, is_binary = found.groups("")
    return int(float(number) * (1024 if is_binary else 1000) ** " KMGT".index(prefix))


def format_size(size: int) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e3:.0f} kB" if 0 < size < 1e6 else f"{size / 1e6:.0f} MB"
