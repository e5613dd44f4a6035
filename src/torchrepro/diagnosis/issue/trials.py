"""Running a report's scripts, within one budget of probes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.diagnosis.issue import setups
from torchrepro.diagnosis.issue.match import Match, RunOfIssue
from torchrepro.diagnosis.issue.recognition import recognise
from torchrepro.diagnosis.one_side import by_running
from torchrepro.evidence import failures
from torchrepro.evidence.records import Record
from torchrepro.issues.issue import Candidate, Issue
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.settings.case import Case
from torchrepro.settings.from_issue import HANGS_AFTER
from torchrepro.source.syntax import code_of
from torchrepro.verdicts.doubts import SETTLED_BY_OTHER_RUNS, DoubtKind
from torchrepro.verdicts.setup_failures import setup_problem
from torchrepro.verdicts.symptoms.watch import Watch

MOST_PROBES = 8
_CONTROLS = 2  # that a value from virtual GPUs may need
_ENDLESS = re.compile(r"(?ms)^( *)(?:while (?:True|1)|for \w+ in (?:itertools\.)?count\(\)):\n(.*)")
_LEAVES = re.compile(r"\b(break|return|raise|assert|yield|exit)\b")
_FOR_AN_ENDLESS_LOOP = 15.0  # seconds


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    request: Request  # before it was watched
    found: Diagnosis  # by the match's symptom, if there is one
    match: Match | None = None
    is_superseded: bool = False  # by one that had what it lacked

    @property
    def shows_the_bug(self) -> bool:
        return self.found.verdict == "reproduced" and not (self.match and self.match.guess)

    @property
    def ran_well(self) -> bool:
        """So that a run of another release could give it a meaning."""
        return self.found.verdict == "absent" or self.found.judgement.is_doubted(
            SETTLED_BY_OTHER_RUNS
        )

    @property
    def progress(self) -> int:
        """How near it came."""
        record = self.found.record
        if record is None or self.is_superseded:
            return 0
        if self.match and not (self.match.guess and self.match.confirmer == "the user"):
            return 4 if self.match.guess else 5
        if failures.lacks_the_api(record.observation):
            return 1
        return 2 if self.lacks_something else 3

    @property
    def lacks_something(self) -> bool:
        """It failed for want of a name, a file or the like."""
        found, kinds = self.found, (DoubtKind.SETUP, DoubtKind.OTHER_ERROR)
        return bool(
            found.record and found.judgement.is_doubted(kinds) and setup_problem(found.record)
        )


@dataclass
class Trials:
    prober: Prober
    case: Case
    issue: Issue
    made: list[Trial] = field(default_factory=list)
    kept_back: int = 0  # probes, for what comes after the search

    def __post_init__(self) -> None:
        self._before = {*self.prober.given}

    def has_room_for(self, probes: int) -> bool:
        """Stored runs count too, so that a repeated command gives the same answer."""
        runs = (each.record for trial in self.made for each in trial.found.runs)
        keys = {*self.prober.given} - self._before | {each.setup.key for each in runs if each}
        return len(keys) + probes <= MOST_PROBES * self.case.repeat

    def of(self, candidate: Candidate, request: Request) -> Iterator[Trial]:
        """One, and more where the script stopped for want of something or pins cannot be had."""
        if (trial := self.once(candidate, request)) is None:
            return
        yield trial
        record = trial.found.record
        if record and (more := setups.with_what_it_lacked(request, record)):
            place = len(self.made) - 1
            for each in self.of(candidate, more[0]):
                self.made[place] = replace(trial, is_superseded=bool(each.found.record))
                yield self._remarking(each, f"It needed {more[1]}.")
        elif record and record.observation.stall and self._watch(request).patience < HANGS_AFTER:
            yield from filter(None, [self.once(candidate, request, Watch())])
        for fewer in () if record else setups.without_pins(request, candidate):
            if (again := self.once(candidate, fewer)) and again.found.record:
                names = ", ".join(fewer.stack.extras) or "no package"
                yield self._remarking(
                    again, f"The report's packages cannot be had; it ran with {names}."
                )
                return

    def once(
        self, candidate: Candidate, request: Request, watch: Watch | None = None, repeat: int = 0
    ) -> Trial | None:
        """None if there is no room for it, or it has been made."""
        is_stated = request.symptom.is_specific
        watched = request if is_stated else request.watched(watch or self._watch(request))
        is_new = repeat or all(
            replace(each.found.request, symptom=request.symptom) != watched for each in self.made
        )
        cost = 1 + self.kept_back + _CONTROLS * bool(request.gpus.count)
        if not is_new or (self.made and not self.has_room_for(cost)):
            return None
        settings = replace(self.case.settings, repeat=repeat or self.case.settings.repeat)
        found = by_running(self.prober, replace(self.case, request=watched, settings=settings))
        records = [] if is_stated else [each.record for each in found.runs if each.record]
        matches = filter(None, (self.match_in(candidate, watched, each) for each in records))
        if match := min(matches, key=lambda each: bool(each.guess), default=None):
            found = Diagnosis.of_runs(self.prober, watched.looking_for(match.symptom), found.runs)
        self.made.append(Trial(candidate, request, found, match))
        return self.made[-1]

    def match_in(self, candidate: Candidate, request: Request, record: Record) -> Match | None:
        return recognise(self.run_of(candidate, request, record), self.case.settings.symptom)

    def run_of(self, candidate: Candidate, request: Request, record: Record) -> RunOfIssue:
        return RunOfIssue(self.issue, candidate, request.script, record, self.case.tolerance)

    def _remarking(self, trial: Trial, remark: str) -> Trial:
        self.made[-1] = replace(trial, found=trial.found.remarking(remark))
        return self.made[-1]

    def _watch(self, request: Request) -> Watch:
        """A loop with no way out is first given a short while, in which most have shown enough."""
        limit = self.case.settings.hangs_after
        if (self.case.settings.symptom or self.issue.symptom) == "hang":
            return Watch(patience=limit or HANGS_AFTER)
        loop = _ENDLESS.search(code_of([request.script.text.encode(errors="replace")]))
        is_endless = loop and not _LEAVES.search(loop[2]) and "print(" in loop[2]
        return Watch(patience=_FOR_AN_ENDLESS_LOOP if is_endless and not limit else 0)
