"""Probing mixes of two releases, within a budget."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from torchrepro.errors import UnavailableError
from torchrepro.evidence import tracebacks
from torchrepro.explain.hunks import Hunk
from torchrepro.explain.sides import Baseline
from torchrepro.explain.transplant import Transplant
from torchrepro.probing.prober import Prober, Result
from torchrepro.probing.request import Request
from torchrepro.search.shrink import Answer
from torchrepro.stacks.overlays import overlay_of
from torchrepro.text import count_of
from torchrepro.verdicts.judge import Verdict

# "forward" puts the good release's lines into the bad one; "reverse" undoes them in the good one.
Direction = Literal["forward", "reverse"]
Mix = frozenset[Hunk]

_KEPT_TRANSPLANTS = 16
_PATIENCE = 24  # inconclusive probes in a row
_HOPED_FOR: dict[Direction, Verdict] = {"forward": "absent", "reverse": "reproduced"}


class NothingRunsError(Exception):
    pass


class BudgetSpentError(Exception):
    pass


def references_of(mix: Mix) -> list[str]:
    """By the bad release's line numbers."""
    ordered = sorted(mix, key=lambda hunk: (hunk.path, hunk.base.start, hunk.donor.start))
    return list(dict.fromkeys(hunk.reference for hunk in ordered))


def references_in(overlay_title: str, donor: str) -> list[str]:
    """Read them back from the evidence of a transplant from `donor`."""
    origin, _, listed = overlay_title.partition(": ")
    return listed.split("; ") if origin == f"from {donor}" else []


@dataclass
class Trials:
    prober: Prober
    bad: Baseline
    good: Baseline
    nearby: list[str]
    budget: int
    results: dict[tuple[Direction, Mix], Result] = field(default_factory=dict)
    is_counting: bool = True  # False once the search is over, and its trials are only repeated
    _transplants: dict[tuple[Direction, Mix], Transplant] = field(default_factory=dict)

    def transplant(self, direction: Direction, mix: Mix) -> Transplant:
        if (direction, mix) not in self._transplants:
            side, other = self._sides(direction)
            hunks = mix if direction == "forward" else map(Hunk.reversed, mix)
            self._transplants = dict([*self._transplants.items()][-_KEPT_TRANSPLANTS:])
            self._transplants[direction, mix] = Transplant(
                side.tree, other.tree, hunks, self.nearby
            )
        return self._transplants[direction, mix]

    def forward(self, mix: Mix) -> Answer:
        return self._answer("forward", mix)

    def reverse(self, mix: Mix) -> Answer:
        return self._answer("reverse", mix)

    def reverse_with_patience(self, mix: Mix) -> Answer:
        """Lines that need the other side's compiled code break every mix that holds them."""
        answer, latest = self.reverse(mix), [*self.results.values()][-_PATIENCE:]
        if [each.judgement.verdict for each in latest] == ["inconclusive"] * _PATIENCE:
            raise NothingRunsError
        return answer

    def both(self, mix: Mix) -> Answer:
        answer = self.forward(mix)
        return self.reverse(mix) if answer == "yes" else answer

    def expect(self, direction: Direction, mixes: Iterable[Mix]) -> None:
        untried = (mix for mix in mixes if (direction, mix) not in self.results)
        valid = (mix for mix in untried if self.transplant(direction, mix).is_valid_python)
        self.prober.expect((self._request(direction, mix), 0) for mix in valid)

    def expect_confirmation(self, mix: Mix) -> None:
        runs: list[tuple[Direction, int]] = [("forward", 1), ("reverse", 0), ("reverse", 1)]
        self.prober.expect((self._request(direction, mix), attempt) for direction, attempt in runs)

    def suspects(self, direction: Direction, mix: Mix) -> Mix:
        """The transplanted lines nearest to where a mix failed in another way."""
        result = self.results.get((direction, mix))
        raised = result.record.observation.exception if result and result.record else None
        transplant = self.transplant(direction, mix)
        for frame in reversed(tracebacks.frames(raised.traceback if raised else "")):
            near = transplant.hunks_around(frame.library_file or "", frame.line)
            if blamed := mix & (near if direction == "forward" else {h.reversed() for h in near}):
                return blamed
        return frozenset()

    def verdicts_of(self, trials: Sequence[tuple[Direction, Mix]]) -> list[Verdict]:
        """Outside the budget."""
        self.prober.expect((self._request(*each), 0) for each in trials)
        self.results |= {each: self._run(*each) for each in trials}
        return [self.results[each].judgement.verdict for each in trials]

    def holds_again(self, direction: Direction, mix: Mix) -> Result | None:
        """A second run of a mix that passed, outside the budget; None unless it passes too."""
        first = self.results.get((direction, mix))
        if first is None or first.judgement.verdict != _HOPED_FOR[direction]:
            return None
        second = self._run(direction, mix, attempt=1)
        return second if second.judgement.verdict == _HOPED_FOR[direction] else None

    def _answer(self, direction: Direction, mix: Mix) -> Answer:
        if (direction, mix) not in self.results:
            if not self.transplant(direction, mix).is_valid_python:
                return "unclear"
            # Stored probes count too, so that a repeated command gives the same answer.
            if len(self.results) >= self.budget:
                raise BudgetSpentError
            self.results[direction, mix] = self._run(direction, mix)
        verdict = self.results[direction, mix].judgement.verdict
        if verdict == "inconclusive":
            return "unclear"
        return "yes" if verdict == _HOPED_FOR[direction] else "no"

    def _request(self, direction: Direction, mix: Mix) -> Request:
        side, other = self._sides(direction)
        listed = references_of(mix)
        title = "; ".join(listed) if len(listed) <= 12 else count_of(len(listed), "hunk")
        overlay = overlay_of(f"from {other.label}: {title}", self.transplant(direction, mix).files)
        stack = replace(side.request.stack, overlays=(*side.request.stack.overlays, overlay))
        return replace(side.request, stack=stack)

    def _sides(self, direction: Direction) -> tuple[Baseline, Baseline]:
        return (self.bad, self.good) if direction == "forward" else (self.good, self.bad)

    def _run(self, direction: Direction, mix: Mix, attempt: int = 0) -> Result:
        (side, other), files = self._sides(direction), {hunk.path for hunk in mix}
        result = self.prober.run(self._request(direction, mix), attempt)
        if result.record is None:
            raise UnavailableError(result.judgement.reason)
        if not result.reused:
            number = (
                "again"
                if attempt or not self.is_counting
                else f"{len(self.results) + 1}/{self.budget}"
            )
            self.prober.progress.note(
                f"  [{number}] {side.label} with {count_of(len(mix), 'hunk')} in "
                f"{count_of(len(files), 'file')} of {other.label}: {result.judgement.verdict}"
            )
        return result
