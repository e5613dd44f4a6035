"""What a command would infer, download and run. It fetches, runs and writes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from torchrepro.api import _check, _explain, _matrix, _run
from torchrepro.api._results import Download, Plan
from torchrepro.api._work import Work, open_work
from torchrepro.credentials import without_credentials
from torchrepro.errors import UnavailableError, UsageError, suggest
from torchrepro.explain.upstream import Upstream
from torchrepro.history.along import axis_of, check_axis, whole_axis
from torchrepro.matrix.table import may_run_on_the_cpu
from torchrepro.probing.least_stack import least_stack
from torchrepro.probing.request import Request
from torchrepro.progress import Listener
from torchrepro.search.edges import Search
from torchrepro.settings import options as declared
from torchrepro.settings.case import Case
from torchrepro.settings.inferred import inferred_in_words
from torchrepro.settings.options import Places, listed
from torchrepro.source.compiling import COMPILER
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.spec import StackSpec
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
        name = work.lab.name if work.lab else work.case.request.script.title
        runs.append(f"{name}: {words}, {_where(command, work)}")
        wanted = [each for spec in stacks for each in _downloads(work.case.request.on(spec), store)]
        downloads |= {each.what: each for each in [*wanted, *_tools(command, work, store)]}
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
    if command == "explain":
        _explain.check_sides(options)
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
    case = work.case
    if command in ("bisect", "explain"):
        return _stacks_of_a_search(command, case)
    stacks, what, later = [case.request.stack, *filter(None, [case.good])], "", ""
    if command == "matrix":
        stacks = _matrix.stacks_of(work)
    elif command == "run" and (lab := work.lab):
        cases = [lab.case(each, work.flags, own_keys_win=True) for each in lab.experiments]
        stacks = [each.request.stack for each in cases]
        what = f"up to {count_of(len(cases), 'experiment')} "
        later = ", and its timelines on more" if case.settings.timeline else ""
    titles = dict.fromkeys(each.title for each in stacks)
    return stacks, f"{what}on torch {in_a_sentence(titles)}{later}"


def _stacks_of_a_search(command: str, case: Case) -> tuple[list[StackSpec], str]:
    settings = case.settings
    check_axis(settings)
    is_a_bisect = command == "bisect"
    axis = axis_of(case, settings.first, settings.last) if is_a_bisect else whole_axis(case)
    labels = [axis.label_of(each) for each in (settings.good, settings.bad) if each]
    named = [each.stack for each in axis.points if each.label in labels]
    if not is_a_bisect:
        return named, f"on {axis.package} {in_a_sentence(labels)}"
    size, first, last = len(axis.points), axis.points[0].label, axis.points[-1].label
    likely = size if settings.all else min(size, Search(size).budget)
    span = f"{count_of(size, axis.unit)} of {axis.package} from {first} to {last}"
    words = f"on up to about {likely} of the {span}, each downloaded when it is needed"
    return axis.stacks if likely == size else named, words


def _where(command: str, work: Work) -> str:
    request, settings = work.case.request, work.case.settings
    gpus = count_of(request.gpus.count, "GPU") if request.gpus.count else "no GPU"
    if command == "matrix" and may_run_on_the_cpu(request):
        gpus += " if a real card suits, or else none"
    is_local = settings.runner == "local" or request.stack.is_host
    return f"with {gpus}, {'outside any container' if is_local else 'in Docker'}"


def _tools(command: str, work: Work, store: Store) -> Iterator[Download]:
    settings, compiler = work.case.settings, toolchain_layer()
    if COMPILER in work.case.request.script.inferred and not store.has(compiler):
        yield Download(compiler.title, sum(compiler.parts.values()))
    names_commits = command in ("explain", "triage") or settings.explain
    if names_commits and isinstance(url := Upstream.of(settings).pytorch, str):
        yield Download(f"the git history at {without_credentials(url)}, if it is not stored", None)


def _downloads(request: Request, store: Store) -> Iterator[Download]:
    """The versions of packages are chosen only by a real run, since that asks the index."""
    spec = request.stack
    if spec.image:
        yield Download(f"the image {spec.image}, unless the engine has it", None)
        return
    if spec.is_host:
        return
    for wanted in (spec, replace(spec, extras=(), models=())):
        try:
            layers = least_stack(request.on(wanted), store, offline=True).layers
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
