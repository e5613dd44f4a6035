"""What each command found. The terminal, JSON and Python all show these values."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import JsonValue

from torchrepro.commits.relatives import Relation
from torchrepro.errors import TorchreproError, UnavailableError
from torchrepro.evidence.records import GpuMode, Record, RunnerName
from torchrepro.labs.findings import Status
from torchrepro.matrix.training import Cause
from torchrepro.report import crashes
from torchrepro.verdicts import outcomes
from torchrepro.verdicts.doubts import Doubt, DoubtKind, doubt_from
from torchrepro.verdicts.judge import Verdict

SCHEMA = 1


@dataclass(frozen=True, kw_only=True)
class Answer:
    reason: str
    summary: str  # what the terminal prints
    exit_code: int
    cautions: tuple[str, ...] = ()  # what to know before trusting it
    inferred: Mapping[str, str] = field(default_factory=dict)  # from the script, and not stated
    runner: RunnerName | None = None
    report: Path | None = None  # None when nothing could be run
    doubt: DoubtKind | None = None  # why there is no verdict

    def to_json(self) -> dict[str, Any]:
        """The object that --json prints."""
        return {"schema": SCHEMA, **_plain(asdict(self))}


@dataclass(frozen=True)
class CrashSite:
    line: str | None  # the script's own, as file.py:12
    frames: tuple[str, ...]  # native ones, innermost first


@dataclass(frozen=True)
class RaisedError:
    type: str
    message: str
    traceback: str


@dataclass(frozen=True, kw_only=True)
class RunResult(Answer):
    verdict: Verdict
    torch: str
    gpu: GpuMode | None
    gpus: int
    symptom: str | None  # None when a comparison found none
    good: str | None = None  # what it was compared with
    facts: Mapping[str, JsonValue] = field(default_factory=dict)
    reused: bool = False
    runs: int = 0
    reproduced: int = 0  # of those runs
    crash: CrashSite | None = None
    stdout: str = ""
    stderr: str = ""
    exception: RaisedError | None = None  # that the script failed with
    evidence: Path | None = None  # the file that holds its records
    kept: tuple[Path, ...] = ()  # the files that it wrote, where `keep` asked for them
    # Only for a bug report.
    understood: Mapping[str, str] = field(default_factory=dict)
    question: str | None = None  # to its author, which would settle an inconclusive one
    draft: Path | None = None  # its best script, to finish and give with --script


@dataclass(frozen=True)
class ExperimentResult:
    id: str
    status: Status
    verdict: Verdict
    doubt: DoubtKind | None = None


@dataclass(frozen=True, kw_only=True)
class LabResult(RunResult):
    """The verdict is that of the script as it was reported."""

    confirmed: bool = False
    experiments: tuple[ExperimentResult, ...] = ()


@dataclass(frozen=True)
class Commit:
    hash: str
    pull_request: int | None
    title: str


@dataclass(frozen=True)
class Suspect(Commit):
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class RelatedCommit(Commit):
    relation: Relation


@dataclass(frozen=True)
class Call:
    """The first whose result differs on the way to the symptom."""

    name: str
    line: str  # the script's own, as file.py:12
    op: str | None = None
    script: str | None = None  # of this one call, if that differs in the same way
    inferred: bool = False  # no data is seen to lead from it to the symptom


@dataclass(frozen=True, kw_only=True)
class ExplainResult(Answer):
    confirmed: bool = False
    files: tuple[str, ...] = ()
    patch: str = ""
    good: str = ""
    bad: str = ""
    references: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ()
    probes: int = 0
    compare: str | None = None
    commit: Commit | None = None  # only when running it has confirmed it
    related: tuple[RelatedCommit, ...] = ()  # its reverts and cherry-picks
    suspects: tuple[Suspect, ...] = ()
    citing: tuple[Commit, ...] = ()  # those that cite the report's issue
    call: Call | None = None
    crash: CrashSite | None = None
    symptom: str | None = None


@dataclass(frozen=True)
class Edge:
    after: str | None  # None when nothing older was seen without the bug
    by: str
    # "torch", "python" or a package; None when that is not known
    component: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Return:
    """A time when the bug went away, and came back."""

    gone: Edge
    back: Edge


@dataclass(frozen=True)
class ProbedVersion:
    torch: str
    version: str  # on the axis that was searched
    verdict: Verdict
    reason: str
    gpu: GpuMode | None
    runs: int
    reproduced: int


@dataclass(frozen=True, kw_only=True)
class BisectResult(Answer):
    appeared: Edge | None = None
    fixed: Edge | None = None  # for good: None if the newest with a verdict has the bug again
    came_back: tuple[Return, ...] = ()
    probes: tuple[ProbedVersion, ...] = ()
    package: str = "torch"
    match: tuple[str, ...] = ()
    place: str | None = None  # the statement at which a derived signature must be raised
    symptom: str | None = "error"
    flaky: bool = False
    explanations: tuple[ExplainResult, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ShrinkResult(Answer):
    script: str = ""  # the text; empty when nothing was shrunk
    lines: int = 0
    lines_before: int = 0
    probes: int = 0
    minimal: bool = False  # False when the time ran out first
    file: Path | None = None
    symptom: str | None = None
    torch: str | None = None
    good: str | None = None
    gpu: GpuMode | None = None


@dataclass(frozen=True, kw_only=True)
class TriageResult(Answer):
    """The verdict is that on the reported release, and `report` is the comment."""

    source: str
    verdict: Verdict = "inconclusive"
    understood: Mapping[str, str] = field(default_factory=dict)
    torch: str | None = None
    gpu: GpuMode | None = None
    symptom: str | None = None
    newest: Verdict | None = None
    appeared: Edge | None = None
    fixed: Edge | None = None
    came_back: tuple[Return, ...] = ()
    probes: tuple[ProbedVersion, ...] = ()
    stage: str | None = None  # of torch.compile: the first backend that shows the bug
    explanations: tuple[ExplainResult, ...] = ()
    script: str | None = None  # the smallest
    not_reached: Mapping[str, str] = field(default_factory=dict)  # by step, why
    question: str | None = None  # to its author, which would settle an inconclusive one
    draft: Path | None = None  # its best script, to finish and give with --script


@dataclass(frozen=True, kw_only=True)
class TriageSummary(Answer):
    """`report` is the table of them all."""

    reports: tuple[TriageResult, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CheckedLab:
    name: str
    title: str
    verdict: Verdict
    reason: str
    runner: RunnerName | None
    gpu: GpuMode | None
    where: str  # the release, the runner and the GPUs in words; empty when nothing was run
    doubt: DoubtKind | None = None


@dataclass(frozen=True, kw_only=True)
class CheckResult(Answer):
    torch: str
    labs: tuple[CheckedLab, ...]


@dataclass(frozen=True)
class TestChange:
    """A test that passes on one release, and fails on the next that could run it."""

    __test__ = False  # for pytest

    test: str
    after: str
    by: str
    component: str | None  # "torch", "python" or a package; None when no control could tell
    line: str | None  # the project's own, as file.py:12


@dataclass(frozen=True)
class PrintedSeries:
    name: str
    line: str
    steps: tuple[float, ...]
    values: Mapping[str, tuple[float | None, ...]]  # by release; None for nan and inf
    with_equal_draws: Mapping[str, tuple[float | None, ...]]


@dataclass(frozen=True)
class Parting:
    """Where the printed numbers of two releases first differ."""

    after: str
    by: str
    series: str
    line: str
    step: float
    cause: Cause


@dataclass(frozen=True, kw_only=True)
class MatrixResult(Answer):
    releases: tuple[str, ...] = ()
    gpu: GpuMode | None = None
    tests: Mapping[str, Mapping[str, outcomes.Status]] = field(default_factory=dict)  # by release
    changes: tuple[TestChange, ...] = ()
    flaky: tuple[str, ...] = ()  # they seemed to change, and a repeat gave another outcome
    series: tuple[PrintedSeries, ...] = ()
    partings: tuple[Parting, ...] = ()
    plot: Path | None = None


@dataclass(frozen=True)
class Download:
    what: str
    bytes: int | None  # on disk; None until an index has been asked


@dataclass(frozen=True, kw_only=True)
class Plan(Answer):
    downloads: tuple[Download, ...] = ()
    runs: tuple[str, ...] = ()


AnyAnswer = TypeVar("AnyAnswer", bound=Answer)


def crash_site(record: Record | None) -> CrashSite | None:
    if not record or not (crash := record.observation.crash):
        return None
    return CrashSite(crashes.python_line(crash), tuple(crashes.native_frames(crash)))


def kind_of(doubt: Doubt | None) -> DoubtKind | None:
    return doubt.kind if doubt else None


def unanswered(
    result: type[AnyAnswer], error: TorchreproError, lead: str = "", **more: Any
) -> AnyAnswer:
    """The result of a command that an error has stopped."""
    more["doubt"] = doubt_from(error).kind if isinstance(error, UnavailableError) else None
    return result(reason=str(error), summary=f"{lead}{error}", exit_code=error.exit_code, **more)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        is_an_answer = "summary" in value and "exit_code" in value
        left_out = ("summary", "exit_code", *(() if value.get("report") else ["report"]))
        return {
            k: _plain(each) for k, each in value.items() if not is_an_answer or k not in left_out
        }
    return str(value) if isinstance(value, Path) else value
