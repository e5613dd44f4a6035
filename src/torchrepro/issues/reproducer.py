"""A bug report, as the script in it. It is a stranger's, so it is given nothing of this machine."""

import datetime
import tempfile
from dataclasses import replace
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.issues.issue import SCRIPT, Candidate, Issue, is_issue
from torchrepro.progress import Progress
from torchrepro.reproducers.bundle import Bundle
from torchrepro.reproducers.kinds import load_reproducer
from torchrepro.reproducers.reproducer import Invocation, Reproducer
from torchrepro.reproducers.script import PlainScript
from torchrepro.reproducers.surroundings import mount_of
from torchrepro.reproducers.tests import Tests


def read_bug_report(
    target: Path | str,
    progress: Progress,
    script: Path | None = None,
    date: datetime.date | None = None,
) -> Issue:
    from torchrepro.issues.understanding import read_issue  # slow to load, and seldom needed

    return read_issue(target, progress, script, date)


def load_script_or_issue(path: Path, invocation: Invocation) -> Reproducer:
    """For a file that a lab names, of which only the code counts."""
    if is_issue(path):
        return reproducer_of(only_script(read_bug_report(path, Progress())), invocation)
    return load_reproducer(path, invocation)


def only_script(issue: Issue) -> Candidate:
    """For a lab, which cannot try one after another."""
    if lacks := issue.candidates[0].lacks:
        raise UsageError(
            f"The code in {issue.source} {lacks}. Ask its author for a script that runs by itself."
        )
    return issue.candidates[0]


def reproducer_of(candidate: Candidate, invocation: Invocation) -> Reproducer:
    """The only files of the caller's that it gets are those that the caller names."""
    cwd = invocation.cwd or Path.cwd()
    given = Bundle(cwd, SCRIPT, b"", invocation.provided, project=cwd)
    for included in invocation.include:
        given.include(included, cwd)
    args = [given.bring_along(each, cwd) for each in invocation.args]
    script = _loaded_in_an_empty_folder(candidate, replace(invocation, args=args))
    files = {**given.files, **script.files}
    return replace(
        script,
        mounts=tuple(mount_of(cwd / each, [cwd], files) for each in invocation.mount),
        files=files,
        origins=(),
        is_a_strangers=True,
    )


def _loaded_in_an_empty_folder(candidate: Candidate, invocation: Invocation) -> Reproducer:
    """A script brings along the files that it names, and there it finds only the issue's own."""
    with tempfile.TemporaryDirectory() as empty:
        path = Path(empty, "report", SCRIPT)
        path.parent.mkdir()
        for name, text in {**candidate.modules, SCRIPT: candidate.code}.items():
            path.with_name(name).write_text(text, encoding="utf-8", errors="replace")
        kind = Tests() if Tests().accepts(path) else PlainScript()
        return kind.load(path, replace(invocation, cwd=None, top=None, include=(), mount=()))
