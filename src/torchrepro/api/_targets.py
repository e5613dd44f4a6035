"""From what a command was pointed at, a script, a lab or a bug report, to its case."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.issues.issue import Issue, is_issue
from torchrepro.issues.reproducer import read_bug_report, reproducer_of
from torchrepro.labs.lab import REPORTED, Lab, find_lab
from torchrepro.progress import Progress
from torchrepro.report import understood
from torchrepro.reproducers.bundle import SOURCE_LIMIT
from torchrepro.reproducers.kinds import (
    PIPED,
    STDIN,
    file_of,
    is_a_suite,
    load_piped,
    load_reproducer,
    load_tests,
)
from torchrepro.reproducers.module import load_module, module_file
from torchrepro.reproducers.reproducer import Invocation, Reproducer
from torchrepro.reproducers.surroundings import torch_variables_left_behind
from torchrepro.reproducers.tests import Tests
from torchrepro.settings.case import Case, case_of, invocation_of, require_gpu_count
from torchrepro.settings.from_issue import from_issue
from torchrepro.settings.inferred import inferred_in_words
from torchrepro.settings.listed import read_requirements
from torchrepro.settings.options import Places, Where, listed
from torchrepro.settings.parsing import taken_as_pypis
from torchrepro.settings.settings import Layers, Settings


def refuse_to_leave_the_container(flags: Settings) -> None:
    if flags.runner == "local" or (flags.stack and flags.stack.is_host):
        raise UsageError(
            "A report is a stranger's code, and runs only in a container. Use Docker; or read its "
            "code, save that as a script, and run the script."
        )


def targets_and_arguments(
    given: Places, args: Sequence[str], module: str | None, progress: Progress
) -> tuple[list[str], Sequence[str]]:
    """Only tests can be run together. Whatever follows a script is its argument, as for Python."""
    targets = listed(given)
    if module and targets:
        raise UsageError(
            f"--module takes the place of {targets[0]}. Give its arguments after `--`."
        )
    if module:
        return [str(module_file(module, Path.cwd()))], args
    if not targets or not targets[0]:
        raise UsageError("Say what to run: a script, tests, a folder, a lab, - or --module NAME.")
    if not targets[1:] or is_a_suite([*map(Path, targets)]):
        return targets, args
    if scripts := [each for each in targets[1:] if each.endswith(".py")]:
        progress.note(
            f"{targets[0]} holds no tests, so {scripts[0]} is given to it as an argument."
        )
    return targets[:1], [*targets[1:], *args]


def case_for(
    target: Where | Issue, flags: Settings, progress: Progress, others: Sequence[str] = ()
) -> tuple[Case, Lab | None]:
    """The `others` are more tests."""
    is_a_report = isinstance(target, Issue) or is_issue(target)
    if not is_a_report and (flags.script or flags.date):
        flag = "--script" if flags.script else "--date"
        raise UsageError(f"{flag} goes with a bug report: a .md or .json file, or a URL. Drop it.")
    lab = None if is_a_report or target == STDIN else find_lab(str(target))
    if lab:
        if flags.args:
            raise UsageError("A lab takes no arguments for its script. Set `args` in lab.toml.")
        case = lab.case(lab.variant(flags.variant or REPORTED), flags)
    elif flags.variant:
        raise UsageError("--variant is for labs. Drop it.")
    else:
        case = _of_a_users_code(target, others, flags, progress)
        require_gpu_count(case.settings)
    if not flags.searching:  # a search finds its sides on its axis
        case.check(sides_must_differ=lab is None)
    if inferred := inferred_in_words(case.request.script):
        progress.note(f"Inferred: {'; '.join(inferred.values())}.")
    cautions = (*case.settings.cautions, *_surprises(case, lab))
    return replace(case, settings=replace(case.settings, cautions=cautions)), lab


def _of_a_users_code(
    target: Where | Issue, others: Sequence[str], flags: Settings, progress: Progress
) -> Case:
    invocation = replace(invocation_of(flags), cwd=Path.cwd())
    if not isinstance(target, Issue) and not is_issue(target):
        name, script = _loaded([target, *others], flags, replace(invocation, with_its_project=True))
        return case_of(name, script, {"flags": flags}, read_requirements(flags, script.installs))
    refuse_to_leave_the_container(flags)
    if not isinstance(target, Issue):
        target = read_bug_report(target, progress, flags.script, flags.date)
    progress.note(understood.as_a_note(target))
    cases = []
    for candidate in target.candidates:
        script = reproducer_of(candidate, invocation)
        layers: Layers = {"issue": from_issue(target, candidate, script, flags), "flags": flags}
        cases.append(case_of(target.name, script, layers, read_requirements(flags)))
    return replace(cases[0], issue=target, requests=tuple(each.request for each in cases))


def _loaded(
    targets: Sequence[Where], flags: Settings, invocation: Invocation
) -> tuple[str, Reproducer]:
    """With the name of the files that are written about it."""
    paths, first = [*map(Path, targets)], file_of(targets[0])
    if flags.module:
        return flags.module, load_module(flags.module, invocation)
    if targets[0] == STDIN:
        return Path(PIPED).stem, load_piped(sys.stdin.buffer.read(SOURCE_LIMIT + 1), invocation)
    # A matrix names even one file's tests as pytest would from the current folder.
    is_for_a_matrix = flags.releases and first.is_file()
    if is_a_suite(paths) or (is_for_a_matrix and (first != paths[0] or Tests().accepts(first))):
        name = first.resolve().name if first.is_dir() else first.stem
        return name + f"-and-{len(paths) - 1}-more" * bool(paths[1:]), load_tests(paths, invocation)
    return first.stem, load_reproducer(paths[0], invocation)


def _surprises(case: Case, lab: Lab | None) -> Iterator[str]:
    """Where the run will differ from what its caller may expect."""
    settings = case.settings
    if names := torch_variables_left_behind(case.request.script, has_gpus=bool(settings.gpus)):
        yield f"Set here, and not passed on without --env: {', '.join(names)}."
    if lab and not lab.manifest.title.strip():
        yield f"The lab's title is empty, so its report is called {lab.name}. Write one."
    versions = [lab.manifest.torch] if lab else []
    if settings.torch_moves and not settings.other_axes:
        versions += [settings.first, settings.last]
        versions += [settings.good, settings.bad] if settings.searching else []
    for version in filter(None, versions):
        yield from taken_as_pypis(version)
