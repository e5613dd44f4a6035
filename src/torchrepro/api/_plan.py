"""What a command would infer, download and run. It fetches, runs and writes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from torchrepro.api import _check, _matrix, _run
from torchrepro.api._results import Download, Plan
from torchrepro.api._work import Work, open_work
from torchrepro.credentials import without_credentials
from torchrepro.errors import UnavailableError, UsageError, suggest
from torchrepro.explain.upstream import Upstream
from torchrepro.history.along import axis_of, check_axis, whole_axis
from torchrepro.progress import Listener
from torchrepro.search.edges import Search
from torchrepro.settings import options as declared
from torchrepro.settings.inferred import inferred_in_words
from torchrepro.settings.options import Places, listed
from torchrepro.source.compiling import COMPILER
from torchrepro.stacks.catalogue import Release, releases_between
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import resolve
from torchrepro.stacks.store import Store
from torchrepro.stacks.toolchain import toolchain_layer
from torchrepro.text import count_of
from torchrepro.text import listed as in_a_sentence
from torchrepro.units import format_size

_ON_A_SCRIPT: dict[str, type] = {
    "run": declared.RunOptions,
    "bisect": declared.BisectOptions,
    "explain": declared.ExplainOptions,
    "shrink": declared.ShrinkOptions,
    "triage": declared.TriageOptions,
}
_AFTERWARDS = {
    "matrix": "Then controls, for tests that start to fail and for numbers that differ.",
    "explain": "Then trials with lines of one release in the other, and with each commit.",
    "shrink": "Then trials of smaller scripts.",
    "triage": "If the bug shows: a search of the releases, of the lines, and for a smaller script.",
}


def plan(
    command: str,
    target: Places = (),
    args: Sequence[str] = (),
    *,
    progress: Listener = None,
    **options: Any,
) -> Plan:
    """What `--dry-run` prints. `command` names the function, and the rest are its arguments."""
    works = _works(command, target, args, options, progress)
    store, runs, downloads = Store.from_environment(works[0].progress), [], dict[str, Download]()
    for work in works:
        stacks, words = _stacks(command, work)
        runs += [f"{work.case.request.script.title if not work.lab else work.lab.name}: {words}"]
        downloads |= {each.what: each for spec in stacks for each in _downloads(spec, store)}
        if COMPILER in work.case.request.script.inferred and not store.has(
            layer := toolchain_layer()
        ):
            downloads[layer.title] = Download(layer.title, sum(layer.parts.values()))
    names_commits = command in ("explain", "triage") or options.get("explain")
    if names_commits and isinstance(url := Upstream.of(works[0].case.settings).pytorch, str):
        downloads[url] = Download(
            f"the git history at {without_credentials(url)}, if it is not stored", None
        )
    runs += filter(None, [_AFTERWARDS.get(command)])
    inferred = {
        k: v for work in works for k, v in inferred_in_words(work.case.request.script).items()
    }
    cautions = tuple(dict.fromkeys(each for work in works for each in work.case.settings.cautions))
    sizes = (
        f"{e.what} ({format_size(e.bytes)} on disk)" if e.bytes else e.what
        for e in downloads.values()
    )
    lines = [
        *_section("Would infer", [*inferred.values()]),
        *_section("Would download", [*sizes]),
        *_section("Would run", runs),
    ]
    reason = "This was a dry run: nothing was downloaded, run or written."
    return Plan(
        reason=reason,
        summary="\n".join([*lines, *cautions, reason]),
        exit_code=0,
        cautions=cautions,
        inferred=inferred,
        downloads=tuple(downloads.values()),
        runs=tuple(runs),
    )


def _section(title: str, lines: Sequence[str]) -> list[str]:
    return [f"{title}:", *(f"  {each}" for each in lines)] if lines else [f"{title} nothing."]


def _works(
    command: str, target: Places, args: Sequence[str], options: Any, progress: Listener
) -> list[Work]:
    if command == "matrix":
        return [_matrix.open_matrix(target, args, options, progress)]
    if command == "check":
        return _check.open_labs(target, options, progress)
    if command not in _ON_A_SCRIPT:
        known = [*_ON_A_SCRIPT, "matrix", "check"]
        raise UsageError(f"There is no command {command!r}. {suggest(command, known)}")
    if command == "explain" and not (options.get("good") and options.get("bad")):
        raise UsageError("Name both sides: --good without the bug, and --bad with it.")
    targets: Sequence[Places] = listed(target) if command == "triage" and target else [target]
    searching = command in ("bisect", "explain")
    works = [
        open_work(
            command, _ON_A_SCRIPT[command], each, args, options, progress, searching=searching
        )
        for each in targets
    ]
    if command == "run":
        _run.check_flags(works[0])
    return works


def _stacks(command: str, work: Work) -> tuple[list[StackSpec], str]:
    """Those that are sure to be needed, and all that will be run in words."""
    case, settings = work.case, work.case.settings
    gpus = case.request.gpus.count
    how = f"with {count_of(gpus, 'GPU') if gpus else 'no GPU'}"
    how += (
        ", outside any container"
        if settings.runner == "local" or case.request.stack.is_host
        else ", in Docker"
    )
    if command in ("bisect", "explain"):
        check_axis(settings)
        axis = (
            axis_of(case, settings.first, settings.last)
            if command == "bisect"
            else whole_axis(case)
        )
        labels = [axis.label_of(each) for each in (settings.good, settings.bad) if each]
        named = [each for each in axis.points if each.label in labels]
        if command == "explain":
            return [
                e.stack for e in named
            ], f"on {axis.package} {in_a_sentence(e.label for e in named)}, {how}"
        size, points = len(axis.points), axis.points
        likely = size if settings.all else min(size, Search(size).budget)
        span = f"{count_of(size, axis.unit)} of {axis.package}"
        span += f" from {points[0].label} to {points[-1].label}"
        sure = axis.stacks if likely == size else [each.stack for each in named]
        return (
            sure,
            f"on up to about {likely} of the {span}, each downloaded when it is needed, {how}",
        )
    stacks = (
        _matrix.stacks_of(work)
        if command == "matrix"
        else [case.request.stack, *filter(None, [case.good])]
    )
    what = ""
    if work.lab and command == "run":
        cases = [
            work.lab.case(each, work.flags, own_keys_win=True) for each in work.lab.experiments
        ]
        stacks, what = (
            [each.request.stack for each in cases],
            f"up to {count_of(len(cases), 'experiment')} ",
        )
        along = releases_between(settings.first, settings.last) if settings.timeline else []
        how += f"; and its timelines, on some of {count_of(len(along), 'release')}" * bool(along)
    return stacks, f"{what}on torch {in_a_sentence(dict.fromkeys(e.title for e in stacks))}, {how}"


def _downloads(spec: StackSpec, store: Store) -> Iterator[Download]:
    """The versions of packages are chosen only by a real run, since that asks the index."""
    if spec.image:
        yield Download(f"the image {spec.image}, unless the engine has it", None)
        return
    if spec.is_host:
        return
    for wanted in (spec, replace(spec, extras=(), models=())):
        try:
            layers = resolve(wanted, store, offline=True).layers
        except UnavailableError:
            continue
        yield from (Download(e.title, sum(e.parts.values())) for e in layers if not store.has(e))
        if wanted == spec:
            return
        break
    else:
        python = (
            f" for Python {spec.python}" if spec.python and isinstance(spec.torch, Release) else ""
        )
        yield Download(f"torch {spec.title}{python}", None)
    if spec.extras:
        yield Download(f"for torch {spec.title}: {', '.join(spec.extras)}", None)
    yield from (Download(f"the model {each.name}", None) for each in spec.models)
