"""Results along an axis. A bisect and a lab's timeline both fill one in."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import JsonValue

from torchrepro.diagnosis.sides import RunSource
from torchrepro.evidence.failures import lacks_the_api
from torchrepro.evidence.records import Record
from torchrepro.probing.prober import Result
from torchrepro.probing.request import Request
from torchrepro.search.edges import Edges, Samples, Search, stretches
from torchrepro.stacks.axes import Axis
from torchrepro.verdicts.doubts import SETTLED_BY_OTHER_RUNS, Doubt
from torchrepro.verdicts.facts import missed_facts, ran_through, shows_only_precondition
from torchrepro.verdicts.input_checks import is_a_check_of_its_input
from torchrepro.verdicts.judge import Verdict, combined

# "dormant": no error, though the cause is there. "precondition": all that virtual GPUs can show.
State = Literal["reproduced", "precondition", "dormant", "absent", "inconclusive", "not probed"]
_COUNTS_AS: dict[State, Verdict] = {
    "reproduced": "reproduced",
    "precondition": "reproduced",
    "dormant": "absent",
    "absent": "absent",
    "inconclusive": "inconclusive",
    "not probed": "inconclusive",
}


@dataclass(frozen=True)
class Attribution:
    """What an edge belongs to."""

    component: str | None  # None when no control could tell
    others: Mapping[str, tuple[str, str]]  # what changes there beside the axis: from, and to
    is_of_the_others: bool = False


@dataclass
class History:
    request: Request  # its stack is replaced by each point's
    axis: Axis
    bad: int | None = None  # the point that was given as bad
    precondition: Mapping[str, JsonValue] = field(default_factory=dict)  # as in lab.toml
    cause_fact: str | None = None
    said_good: int | None = (
        None  # a point that a bug report calls good, which only guides the search
    )
    results: dict[int, list[Result]] = field(default_factory=dict)
    attributions: dict[tuple[int, int], Attribution] = field(default_factory=dict)  # by edge

    def add(self, index: int, result: Result) -> None:
        self.results.setdefault(index, []).append(result)

    def judge_anew(self, source: RunSource) -> None:
        """A later run may have shown where the bug is, or that the GPU mode can show it."""
        for runs in self.results.values():
            for at, run in enumerate(runs):
                if run.record and run.judgement.is_doubted(SETTLED_BY_OTHER_RUNS):
                    runs[at] = replace(run, judgement=source.judge(self.request, run.record))

    def request_at(self, index: int) -> Request:
        return self.request.on(self.axis.points[index].stack)

    def label(self, index: int) -> str:
        return self.axis.points[index].label

    @property
    def samples(self) -> Samples:
        return {i: [each.judgement.verdict for each in runs] for i, runs in self.results.items()}

    def deciding(self, index: int) -> Result:
        """The run that gave a point its verdict."""
        runs = self.results[index]
        verdict = combined([each.judgement.verdict for each in runs])
        return next(each for each in runs if each.judgement.verdict == verdict)

    def record_at(self, index: int) -> Record | None:
        return self.deciding(index).record if index in self.results else None

    @property
    def records_by_label(self) -> dict[str, list[Record]]:
        """Oldest first."""
        return {
            self.label(index): [each.record for each in runs if each.record]
            for index, runs in sorted(self.results.items())
        }

    def state(self, index: int) -> State:
        if (record := self.record_at(index)) is None:
            return "not probed"
        verdict = self.deciding(index).judgement.verdict
        if shows_only_precondition(self.precondition, record) and ran_through(
            record, self.request.ignore_values
        ):
            return verdict if missed_facts(self.precondition, record) else "precondition"
        has_its_cause = self.cause_fact and record.observation.facts.get(self.cause_fact)
        return "dormant" if verdict == "absent" and has_its_cause else verdict

    def detail(self, index: int) -> str:
        """What a point's state rests on."""
        state = self.state(index)
        if state == "precondition":
            return ", ".join(f"{name}: {value}" for name, value in self.precondition.items())
        return str(self.cause_fact) if state == "dormant" else self.deciding(index).judgement.reason

    def points_in(self, *states: State) -> list[int]:
        return [index for index in sorted(self.results) if self.state(index) in states]

    @property
    def stretches(self) -> list[Edges]:
        """Each run of points that have the bug, from the one that holds `bad` onward."""
        samples = {index: [_COUNTS_AS[self.state(index)]] for index in self.results}
        first = Search(len(self.axis.points), self.bad).edges(samples)
        return [each for each in stretches(samples) if first and each.first_bad >= first.first_bad]

    @property
    def edges(self) -> list[tuple[int, int]]:
        """The older and the newer point of each."""
        pairs = (
            p
            for e in self.stretches
            for p in ((e.good_before, e.first_bad), (e.last_bad, e.good_after))
        )
        return [(older, newer) for older, newer in pairs if older is not None and newer is not None]

    def is_of_the_axis(self, one: int, other: int) -> bool:
        """Whether no control has put the edge between two points down to Python or a package."""
        found = self.attributions.get((min(one, other), max(one, other)))
        return not (found and found.is_of_the_others)

    @property
    def is_a_check_on_every_release(self) -> bool:
        """Whether each release with a verdict, up to the newest, refuses the script's input."""
        records = [self.record_at(index) for index in self.points_in("reproduced")]
        return (
            (self.axis.package, self.axis.unit) == ("torch", "release")
            and not self.points_in("absent")
            and len({each.setup.stack.torch.rpartition(".")[0] for each in records if each}) > 1
            and self.points_in("reproduced")[-1] == len(self.axis.points) - 1
            and all(each and is_a_check_of_its_input(each.observation) for each in records)
        )

    @property
    def edge_sides(self) -> list[tuple[int, int]]:
        """The good and the bad point of each edge of the first stretch that has both."""
        return [
            (good, bad)
            for each in self.stretches[:1]
            for good, bad in ((each.good_before, each.first_bad), (each.good_after, each.last_bad))
            if good is not None
        ]

    @property
    def doubt(self) -> Doubt | None:
        """The bad point's, or without one the commonest, if no point has a verdict."""
        asked = [*self.results] if self.bad is None else [self.bad]
        doubts = Counter(self.deciding(index).judgement.doubt for index in asked)
        return None if None in doubts or not doubts else doubts.most_common(1)[0][0]

    def lacks_the_api(self, index: int) -> bool:
        record = self.record_at(index)
        return record is not None and lacks_the_api(record.observation)
