"""Ignoring one source's warnings for a moment, in a way that is safe among threads."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

PARSED = "<parsed by torchrepro>"  # the file name for code that we only read


@contextmanager
def ignoring_warnings(module: str) -> Iterator[None]:
    """`catch_warnings` restores all filters, and so may keep another thread's for good."""
    filters: Any = warnings.filters
    filters.insert(0, entry := ("ignore", None, Warning, re.compile(module), 0))
    try:
        yield
    finally:
        with suppress(ValueError):  # the caller has reset them meanwhile
            filters.remove(entry)
