"""Working on several cases at once. Their probes share the machine's slots."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from torchrepro.api._work import Work

Found = TypeVar("Found")
_AT_ONCE = 2  # unless --jobs is given; more would evict each other's stacks


def together(works: Sequence[Work], find: Callable[[Work], Found], jobs: int | None) -> list[Found]:
    threads = ThreadPoolExecutor(jobs or _AT_ONCE)
    try:
        return list(threads.map(find, works))
    finally:  # after an interrupt, each thread's next probe is refused
        threads.shutdown(wait=False, cancel_futures=True)
        for work in works:
            work.closing.close()
