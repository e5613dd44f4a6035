"""The options of each command: a keyword in Python, and a flag on the command line.

`--help` needs only this module, so it imports nothing that is slow to load.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, get_args, get_type_hints

from torchrepro.verdicts.symptoms import SymptomName

Words = str | Sequence[str]  # a flag that may be repeated
Variables = Words | Mapping[str, str]
Where = Path | str
Places = Where | Sequence[Where]


@dataclass(frozen=True)
class Flag:
    help: str
    metavar: str | None = None
    name: str | None = None  # where Python cannot spell the flag's own
    short: str | None = None
    within: tuple[float, float] | None = None
    offers: Literal["versions", "stacks"] | None = None  # to a shell's completion
    repeats_the_run: bool = True  # it belongs in the command that a report prints


def _version(help: str, name: str | None = None) -> Flag:
    return Flag(help, "V", name, offers="versions")


_TOLERANCE = Flag("Relative, for printed numbers. Default: 0.001.", "X", within=(0, 1))
_FRESH = Flag("Ignore stored evidence.", repeats_the_run=False)


class PackageOptions(TypedDict, total=False):
    packages: Annotated[
        Words | None, Flag("Add a package of the stack's period.", "REQUIREMENT", "--with")
    ]
    requirements: Annotated[
        Places | None,
        Flag("A requirements file; its torch is the release.", "FILE", "--requirements", "-r"),
    ]
    python: Annotated[str | None, Flag("Another Python that the release has a wheel for.", "X.Y")]
    model: Annotated[Words | None, Flag("A Hugging Face model, as owner/name[@revision].", "NAME")]


class SetUpOptions(PackageOptions, total=False):
    full_stack: Annotated[bool, Flag("Install all of NVIDIA's libraries, even with no card.")]
    apex: Annotated[str | None, Flag("A packaged apex, like 2020-02.", "NAME")]
    source: Annotated[
        Words | None, Flag("Take a package from your git checkout.", "NAME=PATH[@COMMIT]")
    ]
    max_download: Annotated[
        str | None, Flag("For inferred packages and models. Default: 2GB.", "SIZE")
    ]
    runner: Annotated[
        Literal["docker", "local"] | None, Flag("Default: docker. local is no sandbox.")
    ]
    gpus: Annotated[int | None, Flag("Default: as many as the script needs.", "N", within=(0, 8))]
    gpu: Annotated[
        Literal["nvidia", "split", "virtual", "none"] | None,
        Flag("GPU mode; --gpus is the count. Default: the best that can work."),
    ]
    cards: Annotated[str | None, Flag("Real cards, by nvidia-smi's numbers or UUIDs.", "LIST")]
    gpu_memory: Annotated[str | None, Flag("Per virtual GPU. Default: 16GiB.", "SIZE")]
    capability: Annotated[str | None, Flag("Of the virtual card. Default: 8.0.", "X.Y")]
    no_compute: Annotated[bool, Flag("Skip a virtual GPU's kernels, and compute no values.")]
    address_order: Annotated[
        Literal["descending", "ascending"] | None,
        Flag("Of a virtual GPU's allocations. Default: descending."),
    ]


class StackOptions(SetUpOptions, total=False):
    torch: Annotated[
        str | None, _version("A release; 1.4 is the newest 1.4.x, and 2.4.0+cu118 that build.")
    ]
    stack: Annotated[str | None, Flag("A named stack, or host.", "NAME", offers="stacks")]
    wheel: Annotated[Where | None, Flag("Any torch wheel.", "FILE")]
    image: Annotated[str | None, Flag("A container image with its own Python and torch.", "REF")]


class ScriptOptions(TypedDict, total=False):
    ignore_values: Annotated[bool, Flag("The bug does not depend on what kernels compute.")]
    env: Annotated[
        Variables | None, Flag("Set a variable; NAME alone passes on yours.", "NAME[=VALUE]")
    ]
    include: Annotated[Places | None, Flag("Copy in a file, a folder or a pattern.", "PATH")]
    nproc_per_node: Annotated[
        int | None,
        Flag("Start so many ranks with torch's launcher; 0 for none.", "N", within=(0, 8)),
    ]
    mount: Annotated[Places | None, Flag("Show a file or folder of any size, read-only.", "PATH")]


class BugOptions(ScriptOptions, total=False):
    match: Annotated[
        Words | None, Flag("The bug's words, pasted or as a regex. Repeat for others.", "WORDS")
    ]


class ModuleOptions(TypedDict, total=False):
    module: Annotated[str | None, Flag("Run a module of this project, as python -m does.", "NAME")]


class SymptomOptions(TypedDict, total=False):
    good: Annotated[
        str | None, _version("A release that works, older or newer. What differs is the bug.")
    ]
    symptom: Annotated[
        SymptomName | None,
        Flag("Look only for this. Default with --good: the strongest difference."),
    ]
    tolerance: Annotated[float | None, _TOLERANCE]


class WorkOptions(TypedDict, total=False):
    no_infer: Annotated[
        Words | None,
        Flag("Do not work out gpus, packages, launcher, models, files, or all.", "WHAT"),
    ]
    verbose: Annotated[
        bool, Flag("Show the script's output as it comes.", short="-v", repeats_the_run=False)
    ]
    timeout: Annotated[
        float | None,
        Flag("Per probe. Default: 300, and 1800 in a matrix.", "SECONDS", within=(0.1, 1e6)),
    ]
    out: Annotated[
        Where | None,
        Flag("Default: reports for a lab, else reports/runs.", "DIR", repeats_the_run=False),
    ]
    jobs: Annotated[
        int | None,
        Flag(
            "Probes at once. Default: by cores and memory.",
            "N",
            within=(1, 256),
            repeats_the_run=False,
        ),
    ]
    cluster: Annotated[
        str | None,
        Flag("Run probes on a Dask scheduler's workers.", "ADDRESS", repeats_the_run=False),
    ]


class IssueOptions(TypedDict, total=False):
    script: Annotated[Where | None, Flag("Report: run this, and not its own code.", "FILE")]
    date: Annotated[
        str | None, Flag("Report: when it was written, if it names no release.", "YYYY-MM-DD")
    ]


class ProbeOptions(
    StackOptions, BugOptions, SymptomOptions, IssueOptions, WorkOptions, total=False
):
    fresh: Annotated[bool, _FRESH]


class HistoryOptions(TypedDict, total=False):
    history: Annotated[
        Where | None,
        Flag(
            "PyTorch's git history, to name commits. Default: fetched from GitHub.",
            "PATH|URL|none",
            repeats_the_run=False,
        ),
    ]


class RunOptions(ProbeOptions, ModuleOptions, HistoryOptions, total=False):
    keep: Annotated[
        Where | None, Flag("Save the files that the script writes.", "DIR", repeats_the_run=False)
    ]
    repeat: Annotated[int | None, Flag("Script: runs, for a flaky bug.", "N", within=(1, 1000))]
    only: Annotated[Words | None, Flag("Lab: only these experiments; * is a wildcard.", "ID")]
    timeline: Annotated[bool, Flag("Lab: measure its timelines again.")]
    first: Annotated[str | None, _version("With --timeline.", "--from")]
    last: Annotated[str | None, _version("With --timeline.", "--to")]
    allow_missing: Annotated[bool, Flag("Lab: pass even if some stacks cannot be had.")]


class AxisOptions(ProbeOptions, ModuleOptions, total=False):
    package: Annotated[
        str | None, Flag("Search this package's releases, on a fixed torch.", "NAME")
    ]
    images: Annotated[Words | None, Flag("Search these images, oldest first.", "A,B,C")]
    wheels: Annotated[
        Where | None, Flag("Search the torch wheels in a folder, an index or a list.", "WHERE")
    ]
    nightly: Annotated[bool, Flag("Search PyTorch's nightly builds.")]
    variant: Annotated[str | None, Flag("Lab: this experiment or timeline, not its script.", "ID")]
    budget: Annotated[
        int | None, Flag("Probes for each explanation. Default: 150.", "N", within=(1, 1e6))
    ]


class RangeOptions(TypedDict, total=False):
    first: Annotated[str | None, _version("The oldest to try.", "--from")]
    last: Annotated[str | None, _version("The newest to try.", "--to")]


class BisectOptions(AxisOptions, RangeOptions, HistoryOptions, total=False):
    bad: Annotated[str | None, _version("One that has the bug.")]
    all: Annotated[bool, Flag("Probe every one.")]
    repeat: Annotated[int | None, Flag("Runs of each, for a rare bug.", "N", within=(1, 1000))]
    explain: Annotated[bool, Flag("Find the lines and the commit behind each edge.")]


class ExplainOptions(AxisOptions, HistoryOptions, total=False):
    bad: Annotated[str | None, _version("Required, like --good: a release with the bug.")]


class ShrinkOptions(ProbeOptions, total=False):
    bad: Annotated[str | None, _version("The release with the bug; the same as --torch.")]
    minutes: Annotated[
        float | None, Flag("Stop with the smallest so far. Default: 10.", "N", within=(0.01, 1e4))
    ]


class TriageOptions(ProbeOptions, RangeOptions, HistoryOptions, total=False):
    minutes: Annotated[
        float | None, Flag("For each step. Default: 10 to 45, by step.", "N", within=(0.01, 1e4))
    ]


class CheckOptions(StackOptions, WorkOptions, total=False):
    junit: Annotated[Where | None, Flag("Also write the verdicts as JUnit XML.", "FILE")]


class MatrixOptions(
    SetUpOptions, ScriptOptions, ModuleOptions, RangeOptions, WorkOptions, total=False
):
    torch: Annotated[
        Words | None, Flag("The releases; 2.4 is the newest 2.4.x.", "A,B,C", offers="versions")
    ]
    tolerance: Annotated[float | None, _TOLERANCE]
    fresh: Annotated[bool, _FRESH]
    junit: Annotated[Where | None, Flag("Also write the table as JUnit XML.", "FILE")]


class NewOptions(PackageOptions, BugOptions, total=False):
    torch: Annotated[str | None, _version("The reported release. Default: the newest.")]
    gpus: Annotated[int | None, Flag("How many GPUs it needs.", "N", within=(0, 8))]


def declared(options: type) -> dict[str, tuple[Any, Flag]]:
    """By keyword: the type and the flag."""
    hints = get_type_hints(options, include_extras=True)
    return {keyword: get_args(hint)[:2] for keyword, hint in hints.items()}


def flag_name(keyword: str, flag: Flag) -> str:
    return flag.name or "--" + keyword.replace("_", "-")


def listed(value: Places | Variables | None) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{name}={text}" for name, text in value.items()]
    if isinstance(value, str | Path):
        return [str(value)]
    return [str(each) for each in value or ()]
