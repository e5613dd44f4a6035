"""A bug report, as the script in it. It is a stranger's, so it is given nothing of this machine."""

import tempfile
from dataclasses import replace
from pathlib import Path

from torchrepro.issues.issue import SCRIPT, Issue, is_issue
from torchrepro.progress import Progress
from torchrepro.reproducers.bundle import Bundle
from torchrepro.reproducers.kinds import load_reproducer
from torchrepro.reproducers.reproducer import Invocation, Reproducer
from torchrepro.reproducers.script import PlainScript
from torchrepro.reproducers.surroundings import mount_of
from torchrepro.reproducers.tests import Tests


def read_bug_report(target: Path | str, progress: Progress) -> Issue:
    from torchrepro.issues.understanding import read_issue  # slow to load, and seldom needed

    return read_issue(target, progress)


def load_script_or_issue(path: Path, invocation: Invocation) -> Reproducer:
    """For a file that a lab names, of which only the code counts."""
    if is_issue(path):
        return reproducer_of(read_bug_report(path, Progress()), invocation)
    return load_reproducer(path, invocation)


def reproducer_of(issue: Issue, invocation: Invocation) -> Reproducer:
    """The only files of the caller's that it gets are those that the caller names."""
    cwd = invocation.cwd or Path.cwd()
    given = Bundle(cwd, SCRIPT, b"", invocation.provided, project=cwd)
    for included in invocation.include:
        given.include(included, cwd)
    args = [given.bring_along(each, cwd) for each in invocation.args]
    script = _loaded_in_an_empty_folder(issue, replace(invocation, args=args))
    files = {**given.files, **script.files}
    return replace(
        script,
        mounts=tuple(mount_of(cwd / each, [cwd], files) for each in invocation.mount),
        files=files,
        origins=(),
        is_a_strangers=True,
    )


def _loaded_in_an_empty_folder(issue: Issue, invocation: Invocation) -> Reproducer:
    """A script brings along the files that it names, and there it finds only the issue's own."""
    with tempfile.TemporaryDirectory() as empty:
        path = Path(empty, "report", SCRIPT)
        path.parent.mkdir()
        for name, text in {**issue.modules, SCRIPT: issue.script}.items():
            path.with_name(name).write_text(text, encoding="utf-8", errors="replace")
        kind = Tests() if Tests().accepts(path) else PlainScript()
        return kind.load(path, replace(invocation, cwd=None, top=None, include=(), mount=()))
