"""torchrepro from Python. These names are public; the modules behind them are not.

    from torchrepro.api import run
    run("bug.py", torch="1.4", gpus=2, match="words").verdict

Nothing here prints or exits. Bad input raises UsageError, and progress goes to a callback.
"""

from torchrepro.api._bisect import bisect
from torchrepro.api._check import check
from torchrepro.api._explain import explain
from torchrepro.api._matrix import matrix
from torchrepro.api._plan import plan
from torchrepro.api._results import (
    BisectResult,
    Call,
    CheckedLab,
    CheckResult,
    Commit,
    CrashSite,
    Download,
    Edge,
    ExperimentResult,
    ExplainResult,
    LabResult,
    MatrixResult,
    Parting,
    Plan,
    PrintedSeries,
    ProbedVersion,
    RaisedError,
    RelatedCommit,
    Return,
    RunResult,
    ShrinkResult,
    Suspect,
    TestChange,
    TriageResult,
    TriageSummary,
)
from torchrepro.api._run import run
from torchrepro.api._shrink import shrink
from torchrepro.api._triage import triage
from torchrepro.errors import TorchreproError, UsageError
from torchrepro.progress import Progress, Status

__all__ = [
    "BisectResult",
    "Call",
    "CheckResult",
    "CheckedLab",
    "Commit",
    "CrashSite",
    "Download",
    "Edge",
    "ExperimentResult",
    "ExplainResult",
    "LabResult",
    "MatrixResult",
    "Parting",
    "Plan",
    "PrintedSeries",
    "ProbedVersion",
    "Progress",
    "RaisedError",
    "RelatedCommit",
    "Return",
    "RunResult",
    "ShrinkResult",
    "Status",
    "Suspect",
    "TestChange",
    "TorchreproError",
    "TriageResult",
    "TriageSummary",
    "UsageError",
    "bisect",
    "check",
    "explain",
    "matrix",
    "plan",
    "run",
    "shrink",
    "triage",
]
