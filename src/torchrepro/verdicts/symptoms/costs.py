"""The bug is that the script takes far more time or memory than on the good release."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import comb
from typing import Literal

from torchrepro.evidence.records import Cost, Record
from torchrepro.units import format_size
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.symptoms import SymptomName
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom, silence

_MB = 1_000_000


@dataclass(frozen=True)
class Margin:
    """To exceed it, an amount must be both so many times the other and so much more."""

    times: float
    more: float

    def above(self, amount: float) -> float:
        return max(amount * self.times, amount + self.more)


@dataclass(frozen=True)
class Gauge:
    symptom: Literal["time", "memory"]
    title: str
    of_cost: Callable[[Cost], float]
    shown: Callable[[float], str]
    asked: Margin  # the least that counts when this symptom is named
    doubtful: Margin  # when it is not named: the least that withholds `absent`
    plain: Margin  # and the least that is the bug, since releases differ in many small ways
    chance: float  # that the test accepts, of a difference which is not there

    def read(self, record: Record) -> float | None:
        """Virtual GPUs keep their memory on the host, and their time is not a card's."""
        cost, gpu = record.observation.cost, record.setup.gpu
        applies = gpu.count > 0 if self is CUDA_MEMORY else gpu.mode != "virtual"
        return self.of_cost(cost) if cost and applies else None

    def readings(self, records: Sequence[Record]) -> list[float]:
        return [amount for amount in map(self.read, records) if amount is not None]


def _seconds(amount: float) -> str:
    return f"{amount:.0f} s" if amount >= 10 else f"{amount:.2f} s"


def _bytes(amount: float) -> str:
    return format_size(round(amount))


TIME = Gauge(
    "time", "time", lambda cost: cost.seconds, _seconds,
    Margin(1.25, 0.05), Margin(2, 0.25), Margin(3, 0.5), 0.005,
)  # fmt: skip
MEMORY = Gauge(
    "memory", "memory", lambda cost: cost.memory, _bytes,
    Margin(1.25, 20 * _MB), Margin(1.5, 100 * _MB), Margin(2, 200 * _MB), 0.05,
)  # fmt: skip
CUDA_MEMORY = Gauge(
    "memory", "CUDA memory", lambda cost: cost.cuda_memory, _bytes,
    Margin(1.1, _MB), Margin(1.25, 70 * _MB), Margin(1.5, 150 * _MB), 0.05,
)  # fmt: skip
GAUGES = (TIME, MEMORY, CUDA_MEMORY)


def chance_of(higher: Sequence[float], lower: Sequence[float]) -> float:
    """That two samples of one distribution are ordered so well: Mann and Whitney's exact test."""
    out_of_order = sum(high <= low for high in higher for low in lower)
    ways = sum(_orders(len(higher), len(lower), count) for count in range(out_of_order + 1))
    return ways / comb(len(higher) + len(lower), len(lower))


@cache
def _orders(highs: int, lows: int, out_of_order: int) -> int:
    if out_of_order < 0 or not highs or not lows:
        return int(out_of_order == 0)
    return _orders(highs - 1, lows, out_of_order) + _orders(highs, lows - 1, out_of_order - highs)


def killed_at_the_limit(record: Record) -> bool:
    """By what the script did, and not by torch's import or by virtual GPUs' memory."""
    seen = record.observation
    return seen.out_of_memory and seen.imported_torch and record.setup.gpu.mode != "virtual"


@dataclass(frozen=True)
class CostSymptom(Symptom):
    """A run is like the side that it is near: within a third of the way, on a log scale."""

    gauge: Gauge
    good_amount: float
    bad_amount: float
    good: str  # the sides' names
    bad: str

    @property
    def name(self) -> SymptomName:
        return self.gauge.symptom

    def in_clean_run(self, record: Record) -> Reading | Doubt:
        if (amount := self.gauge.read(record)) is None:
            return Doubt(DoubtKind.NOT_COMPARABLE, f"its {self.gauge.title} was not measured")
        shown, of_what = self.gauge.shown, "" if self.gauge is TIME else f" of {self.gauge.title}"
        words = f"it takes {shown(amount)}{of_what} after its imports, against {self._on_good}"
        if self._part_way(1 / 3) < amount < self._part_way(2 / 3):
            neither = f"{words} and {shown(self.bad_amount)} on {self.bad}: like neither"
            return Doubt(DoubtKind.OTHER_SYMPTOM, neither)
        return Reading(True, words) if amount >= self._part_way(2 / 3) else silence(words)

    def in_doubtful_run(self, record: Record, doubt: Doubt) -> Reading | Doubt:
        if self.gauge is MEMORY and killed_at_the_limit(record):
            return Reading(True, f"it is killed at the memory limit, and takes {self._on_good}")
        return doubt

    @property
    def _on_good(self) -> str:
        return f"{self.gauge.shown(self.good_amount)} on {self.good}"

    def _part_way(self, fraction: float) -> float:
        shift = self.gauge.doubtful.more  # so that next to nothing and twice that are alike
        low, high = self.good_amount + shift, self.bad_amount + shift
        return float(low * (high / low) ** fraction - shift)
