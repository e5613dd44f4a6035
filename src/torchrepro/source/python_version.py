"""The oldest Python that can run a script."""

import re
from contextlib import suppress
from functools import lru_cache

from torchrepro.source.syntax import syntax_tree

_MINORS = range(6, 12)  # of Python 3, as far as ours can tell their grammars apart
# What the parser accepts for any Python, and an older one refuses when it runs.
_NEWER_FEATURES = {
    8: r"""\bf["'][^\n]*\{[^{}\n]*[^=!<>]= *(![rsa]|:[^{}\n]*)?\}""",
    9: r"(:|->) *(list|dict|tuple|set|type)\[|\.remove(prefix|suffix)\(",
    10: r"(\w:|->) *[\w.\[\], ]+ \| None\b",
}


@lru_cache(maxsize=8)
def oldest_python(source: str) -> int:
    """The minor version of Python 3; 0 when none of ours can parse the source."""

    def parses(minor: int) -> bool:
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            return bool(syntax_tree(source, minor))
        return False

    lines = [line for line in source.split("\n") if len(line) < 300]
    used = [
        minor
        for minor, pattern in _NEWER_FEATURES.items()
        if any(re.search(pattern, line) for line in lines)
    ]
    return max([next(filter(parses, _MINORS), 0), *used])
