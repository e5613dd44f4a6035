"""What every command does around its own steps: open its case and its prober, and close them."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from torchrepro.api._keywords import check_keywords
from torchrepro.api._repeating import as_command
from torchrepro.api._results import AnyAnswer
from torchrepro.api._targets import case_for, targets_and_arguments
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence.storage import SUFFIX, Evidence
from torchrepro.explain.upstream import Upstream
from torchrepro.issues.issue import is_url
from torchrepro.labs.lab import Lab, is_shipped
from torchrepro.probing.prober import DEFAULT_TIMEOUT, Prober
from torchrepro.progress import Listener, Progress, progress_for
from torchrepro.report.command_line import CommandLine
from torchrepro.report.outputs import Outputs
from torchrepro.reproducers.kinds import file_of
from torchrepro.settings.case import Case
from torchrepro.settings.execution import open_executor
from torchrepro.settings.flags import from_flags
from torchrepro.settings.inferred import inferred_in_words
from torchrepro.settings.options import Places, Where
from torchrepro.settings.settings import Settings
from torchrepro.stacks.store import Store
from torchrepro.verdicts.doubts import DUE_TO_THE_GPU_MODE, DoubtKind, NoVerdictError

Found = TypeVar("Found")
_AT_ONCE = 2  # cases, unless --jobs is given; more would evict each other's stacks
LAB_REPORTS = Path("reports")
OTHER_REPORTS = LAB_REPORTS / "runs"


@dataclass(frozen=True)
class Work:
    case: Case
    lab: Lab | None
    flags: Settings  # a lab merges them anew for each of its experiments
    command: CommandLine
    progress: Progress
    target: Where = ""  # as it was given
    closing: ExitStack = field(default_factory=ExitStack)  # of the probes that it has started

    def answer(
        self, find: Callable[["Work"], AnyAnswer], shows_the_bug: Callable[[AnyAnswer], bool]
    ) -> AnyAnswer:
        """What `find` gives. GPUs that the script can do without may make way for the CPU."""
        with self.closing:
            try:
                result = self._completed(find(self))
            except NoVerdictError as error:
                if found := self._on_the_cpu(error.doubt.kind, find, shows_the_bug):
                    return found
                raise
            return self._on_the_cpu(result.doubt, find, shows_the_bug) or result

    def summary(self, answer: Sequence[str], *rest: str) -> str:
        """What the terminal prints. The cautions about the settings follow the answer."""
        return "\n".join([*answer, *self.case.settings.cautions, *rest])

    def folder(self, default: Path = OTHER_REPORTS) -> Path:
        return out_folder(self.flags.out, default)

    def outputs(self, folder: Path | None = None) -> Outputs:
        """For the files that are written about its case."""
        source = self.lab.folder if self.lab else source_of(self.target)
        stem = self.command.target.partition("::")[0].removesuffix("py")  # a notebook's too
        typed = f"```sh\ntorchrepro {self.command.command} {stem}"
        marks = ("\n## What it ran on\n", "\n## Repeat it\n", typed)
        test = " ".join([str(self.target).partition("::")[2], *self.command.more_targets])
        return Outputs(folder or self.folder(), self.case.name, source, test, marks)

    def open_prober(self, name: str, folder: Path) -> Prober:
        settings, store = self.case.settings, Store.from_environment(self.progress)
        runner, executor = open_executor(settings, store, self.closing, trusted=self._is_trusted)
        evidence = Evidence(folder / f"{name}{SUFFIX}", self.progress)
        timeout = settings.timeout or DEFAULT_TIMEOUT
        keep_in = self.closing.enter_context(store.scratch()) if settings.keep else None
        fresh = bool(settings.fresh or keep_in)  # evidence holds no files
        return Prober(
            store, runner, evidence, timeout, fresh, executor, bool(settings.verbose), keep_in
        )

    @cached_property
    def prober(self) -> Prober:
        """Searches resume from evidence, so a lab's must not share a file with its report's."""
        return self.open_prober(self.case.name + ("-search" if self.lab else ""), self.folder())

    @cached_property
    def upstream(self) -> Upstream:
        """Raises UsageError for a history that cannot be read, so ask before anything is run."""
        issue, lab = self.case.issue, self.lab
        address = issue.address if issue else lab.manifest.source if lab else ""
        return Upstream.of(self.case.settings, address or "")

    @property
    def _is_trusted(self) -> bool:
        """Whether all that would run is ours: a shipped lab, with nothing foreign added."""
        flags = self.flags
        has_a_wheel = flags.stack is not None and isinstance(flags.stack.torch, Path)
        adds = flags.packages or flags.requirements or flags.python or flags.overlays
        is_ours = self.lab is not None and is_shipped(self.lab)
        return is_ours and not (has_a_wheel or adds or flags.other_axes)

    def _completed(self, result: AnyAnswer) -> AnyAnswer:
        cautions = (*self.case.settings.cautions, *result.cautions)
        inferred = result.inferred or inferred_in_words(self.case.request.script)
        runner = result.runner or self.prober.runner.name
        return replace(result, cautions=cautions, inferred=inferred, runner=runner)

    def _on_the_cpu(
        self,
        doubt: DoubtKind | None,
        find: Callable[["Work"], AnyAnswer],
        shows_the_bug: Callable[[AnyAnswer], bool],
    ) -> AnyAnswer | None:
        """The CPU can show a bug, but cannot clear one that the GPU may have."""
        case, request = self.case, self.case.request
        are_optional = request.gpus.inferred and request.script.needs.can_do_without_gpus
        is_a_script = not (self.lab or case.issue)  # a bug report's own search tries the CPU
        if case.settings.gpu or not (is_a_script and are_optional and doubt in DUE_TO_THE_GPU_MODE):
            return None
        say = self.progress.note
        say("Virtual GPUs gave no verdict. The script also runs on the CPU; trying that.")
        caution = "Virtual GPUs gave no verdict, so this is the script's CPU path."
        on_the_cpu = replace(
            case,
            name=f"{case.name}-cpu",  # so that the other report stays
            settings=replace(case.settings, cautions=(*case.settings.cautions, caution)),
            request=request.without_gpus(),
        )
        work = replace(self, case=on_the_cpu)
        with suppress(UsageError, UnavailableError):
            if shows_the_bug(result := find(work)):
                return work._completed(result)
        say("The CPU did not show the bug. If the CPU is what you mean, add --gpus 0.")
        return None


def open_work(
    command: str,
    declared: type,
    given: Places,
    args: Sequence[str],
    options: Mapping[str, Any],
    progress: Listener,
    *,
    searching: bool = False,
    as_settings: Mapping[str, Any] = {},
) -> Work:
    """Raises UsageError for bad input, and runs nothing. `as_settings` replaces some options."""
    check_keywords(declared, options)
    listener = progress_for(progress)
    (target, *others), args = targets_and_arguments(given, args, options.get("module"), listener)
    flags = from_flags({**options, **as_settings}, args, searching=searching)
    case, lab = case_for(target, flags, listener, others)
    typed = as_command(command, declared, target, options, case, is_a_lab=bool(lab), others=others)
    return Work(case, lab, flags, typed, listener, target)


def source_of(target: Where) -> Path | str:
    return str(target) if is_url(target) else file_of(target)


def out_folder(given: Where | None, default: Path = OTHER_REPORTS) -> Path:
    folder = Path(given or default)
    check_folder(folder, "--out")
    return folder


def check_folder(folder: Path, flag: str) -> None:
    if file := next(filter(Path.is_file, [folder, *folder.parents]), None):
        raise UsageError(f"{file} is a file. Give {flag} a folder.")


def together(works: Sequence[Work], find: Callable[[Work], Found], jobs: int | None) -> list[Found]:
    """Several cases at once. Their probes share the machine's slots."""
    threads = ThreadPoolExecutor(jobs or _AT_ONCE)
    try:
        return list(threads.map(find, works))
    finally:  # after an interrupt, each thread's next probe is refused
        threads.shutdown(wait=False, cancel_futures=True)
        for work in works:
            work.closing.close()
