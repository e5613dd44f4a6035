"""What is known of a bug on one stack."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from torchrepro.diagnosis.sides import RunSource, Side
from torchrepro.evidence.records import Record
from torchrepro.issues.issue import Candidate
from torchrepro.probing.prober import Result
from torchrepro.probing.request import Request
from torchrepro.stacks.spec import StackSpec
from torchrepro.verdicts.doubts import Doubt, DoubtKind, NoVerdictError
from torchrepro.verdicts.judge import Judgement, Verdict, undecided


@dataclass(frozen=True)
class ReadingOfIssue:
    """What came of a bug report's text."""

    candidate: Candidate  # the script that the verdict is about
    matched: str = ""  # the report's words that its run showed
    question: str = ""  # to its author, when there is no verdict


@dataclass(frozen=True)
class Diagnosis:
    request: Request  # as it was run. With a symptom, it judges any other stack too.
    judgement: Judgement
    runs: tuple[Result, ...] = ()
    record: Record | None = None  # the run that tells most; None when nothing could be run
    remarks: tuple[str, ...] = ()  # what to know before trusting it
    was_compared: bool = False  # with a good side, or with a limit of time
    good: Side | None = None
    samples: Mapping[str, Sequence[Record]] = field(default_factory=dict)  # by side, to plot
    reading: ReadingOfIssue | None = None

    @staticmethod
    def of_runs(source: RunSource, request: Request, runs: Sequence[Result]) -> "Diagnosis":
        """From attempts at one set-up, which may have been run to look for another symptom."""
        records = [each.record for each in runs if each.record]
        if not records:
            return Diagnosis(request, runs[0].judgement, tuple(runs))
        runs = judged_anew(source, request, runs)
        judgement = (
            source.judge(request, *records)
            if records[1:]
            else next(each.judgement for each in runs if each.record)
        )
        deciding = (r.record for r in runs if r.record and r.judgement.verdict == judgement.verdict)
        return Diagnosis(request, judgement, tuple(runs), next(deciding, records[0]))

    @staticmethod
    def without_a_run(request: Request, doubt: Doubt) -> "Diagnosis":
        return Diagnosis(request, undecided(doubt))

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    @property
    def has_a_symptom(self) -> bool:
        return self.record is not None and self.request.symptom.is_specific

    @property
    def good_stack(self) -> StackSpec | None:
        return self.good.request.stack if self.good else None

    @property
    def runs_of_both_sides(self) -> list[Result]:
        return [*self.runs, *(self.good.results.values() if self.good else ())]

    @property
    def reused(self) -> bool:
        """Whether every run came from stored evidence."""
        return {each.reused for each in self.runs_of_both_sides} == {True}

    def require_a_run(self) -> None:
        """Raises NoVerdictError if a side could not be run, for work that cannot go on then."""
        if (doubt := self.judgement.doubt) and doubt.kind is DoubtKind.NOT_RUN:
            raise NoVerdictError(doubt)

    def doubted(self, doubt: Doubt) -> "Diagnosis":
        return replace(self, judgement=undecided(doubt))

    def remarking(self, remark: str) -> "Diagnosis":
        return replace(self, remarks=(*self.remarks, remark))


def judged_anew(source: RunSource, request: Request, runs: Iterable[Result]) -> tuple[Result, ...]:
    return tuple(
        replace(each, judgement=source.judge(request, each.record)) if each.record else each
        for each in runs
    )
