"""Whether the bugs of several labs are there on one release."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from torchrepro.api._keywords import check_keywords
from torchrepro.api._results import CheckedLab, CheckResult, kind_of
from torchrepro.api._work import Work, out_folder, together
from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.files import write_atomically
from torchrepro.labs.lab import Lab, find_lab, lab_folders
from torchrepro.labs.running import LabRun
from torchrepro.progress import Listener, progress_for
from torchrepro.report import junit, setups
from torchrepro.report.command_line import CommandLine
from torchrepro.report.markdown import render
from torchrepro.report.outputs import Outputs
from torchrepro.resources import LABS
from torchrepro.settings.flags import from_flags
from torchrepro.settings.options import CheckOptions, Places, listed
from torchrepro.text import count_of, one_line
from torchrepro.verdicts.doubts import doubt_from
from torchrepro.verdicts.judge import Verdict

_PAGE_MARKS = ("# Known bugs on torch ", "\n| Bug | Is it there? |\n")
# An undecided bug is no skipped test: a build must not go green on it.
_TAGS: dict[Verdict, junit.Tag] = {
    "reproduced": "failure",
    "inconclusive": "error",
    "absent": "system-out",
}


def check(
    labs: Places = (),
    *,
    progress: Listener = None,
    **options: Unpack[CheckOptions],
) -> CheckResult:
    """Run each lab's own script anew on one torch. By default, those are your own labs."""
    check_keywords(CheckOptions, options)
    outputs = Outputs(out_folder(options.get("out")), "check", "check", marks=_PAGE_MARKS)
    xml = options.get("junit")
    junit.clear(xml)
    outputs.remove(".md")  # whatever goes wrong, an earlier one must not pass for this run's
    works = open_labs(labs, options, progress)
    flags = works[0].flags
    assert flags.stack
    checked = together(works, _checked, flags.jobs)
    counts = Counter(each.verdict for each in checked)
    reason = (
        f"Of {count_of(len(checked), 'bug')}, {counts['reproduced']} reproduced, "
        f"{counts['absent']} did not, and {counts['inconclusive']} could not be decided."
    )
    torch = flags.stack.title
    report = outputs.write(".md", render("check.md.j2", torch=torch, reason=reason, labs=checked))
    lines = [*map(_line, checked)]
    if xml:
        cases = [
            junit.Case("torchrepro", lab.name, _TAGS[lab.verdict], line, one_line(line, 2000))
            for lab, line in zip(checked, lines, strict=True)
        ]
        write_atomically(Path(xml), junit.suites({f"torch {torch}": cases}))
    undecided = UnavailableError.exit_code if counts["inconclusive"] else 0
    return CheckResult(
        reason=reason,
        summary="\n".join([*lines, reason, f"Report: {report}"]),
        exit_code=1 if counts["reproduced"] else undecided,
        runner=next((each.runner for each in checked if each.runner), None),
        report=report,
        doubt=next((each.doubt for each in checked if each.doubt), None),
        torch=torch,
        labs=tuple(checked),
    )


def open_labs(labs: Places, options: CheckOptions, progress: Listener) -> list[Work]:
    check_keywords(CheckOptions, options)
    flags, listener = from_flags(options), progress_for(progress)
    if flags.stack is None:
        raise UsageError("Say what to check on: --torch V, --wheel FILE or --image REF.")
    return [
        Work(
            lab.case(lab.experiments[0], flags), lab, flags, CommandLine(), listener.about(lab.name)
        )
        for lab in _labs_named(listed(labs) or _default_labs())
    ]


def _default_labs() -> list[str]:
    folders = lab_folders().values()
    return [*map(str, [each for each in folders if each.parent != LABS] or folders)]


def _labs_named(names: Sequence[str]) -> list[Lab]:
    found: dict[str, Lab] = {}
    for name in names:
        if (lab := find_lab(name)) is None:
            raise UsageError(
                f"{name} is no lab. Make it one with `torchrepro new NAME --from {name}`."
            )
        if found.setdefault(lab.name, lab).folder != lab.folder:
            raise UsageError(f"Two labs are called {lab.name}. Check them one at a time.")
    return [*found.values()]


def _checked(work: Work) -> CheckedLab:
    lab = work.lab
    assert lab
    try:
        with work.closing:
            prober = replace(work.open_prober(f"{lab.name}-check", work.folder()), fresh=True)
            found = LabRun(lab, prober, work.flags).reported_script()
    except UnavailableError as error:
        found = Diagnosis.without_a_run(work.case.request, doubt_from(error))
    record = found.record
    return CheckedLab(
        name=lab.name,
        title=lab.title,
        verdict=found.verdict,
        reason=found.judgement.reason,
        runner=record.setup.runner if record else None,
        gpu=record.setup.gpu.mode if record else None,
        where=setups.where(record) if record else "",
        doubt=kind_of(found.judgement.doubt),
    )


def _line(lab: CheckedLab) -> str:
    return f"{lab.name}: {lab.verdict}{lab.where and f' on {lab.where}'}: {lab.reason}"
