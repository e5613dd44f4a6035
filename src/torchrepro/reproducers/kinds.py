"""Which kind of reproducer a file is."""

from dataclasses import replace
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.reproducers.notebook import Notebook
from torchrepro.reproducers.reproducer import Invocation, Kind, Reproducer
from torchrepro.reproducers.script import PlainScript
from torchrepro.reproducers.tests import Tests

# The first that accepts a file loads it. A script may have any name, so it comes last.
KINDS: list[Kind] = [Notebook(), Tests(), PlainScript()]


def file_of(target: Path | str) -> Path:
    """Without the `::test` that may follow its name."""
    return Path(target if Path(target).is_file() else str(target).partition("::")[0])


def load_reproducer(path: Path, invocation: Invocation) -> Reproducer:
    file = file_of(path)
    if not file.is_file():
        raise UsageError(f"There is no script {file}. Check the path.")
    if file != path:
        return Tests().load(file, replace(invocation, test=str(path).partition("::")[2]))
    return next(kind for kind in KINDS if kind.accepts(file)).load(file, invocation)
