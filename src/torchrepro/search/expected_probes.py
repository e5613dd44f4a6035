"""What a search for one edge will cost after its first probe, if it goes on as well as it can.

Halving the chances is not enough. A likely edge takes a probe on each of its sides, so a probe that
is one of those two is worth more than a better balanced one beside it.
"""

from functools import lru_cache
from itertools import accumulate


@lru_cache(maxsize=64)
def probes_after_each(chances: tuple[float, ...]) -> tuple[float, ...]:
    """For a first probe between each two neighbouring places where the edge may be."""
    count, below = len(chances), [0.0, *accumulate(chances)]
    # By the first and the last place that are left: the probes, each weighted by its chance.
    cost = [[0.0] * count for _ in chances]
    best = [[first] * count for first in range(count)]

    def after(first: int, split: int, last: int) -> float:
        return cost[first][split] + cost[split + 1][last]

    for width in range(1, count):
        for first in range(count - width):
            last = first + width
            # Knuth's bound: the best split moves only with the ends.
            low, high = sorted((best[first][last - 1], min(best[first + 1][last], last - 1)))
            least, best[first][last] = min((after(first, e, last), e) for e in range(low, high + 1))
            cost[first][last] = least + below[last + 1] - below[first]
    return tuple(after(0, split, count - 1) / below[-1] for split in range(count - 1))
