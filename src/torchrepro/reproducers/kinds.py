"""Which kind of reproducer a target is."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.reproducers.bundle import SOURCE_LIMIT, as_source
from torchrepro.reproducers.notebook import Notebook
from torchrepro.reproducers.reproducer import Invocation, Kind, Reproducer
from torchrepro.reproducers.script import PlainScript, runnable
from torchrepro.reproducers.tests import Tests, is_tests, load_suite, tests_in
from torchrepro.source.pasted import as_python
from torchrepro.source.test_discovery import tests_never_run
from torchrepro.units import format_size

# The first that accepts a file loads it. A script may have any name, so it comes last.
KINDS: list[Kind] = [Notebook(), Tests(), PlainScript()]
STDIN, PIPED = "-", "stdin.py"  # the target for the standard input, and its script's name


def file_of(target: Path | str) -> Path:
    """Without the `::test` that may follow its name."""
    return Path(target if Path(target).is_file() else str(target).partition("::")[0])


def load_reproducer(path: Path, invocation: Invocation) -> Reproducer:
    file = file_of(path)
    if not file.is_file():
        raise UsageError(f"There is no script {file}. Check the path.")
    if file != path:
        return Tests().load(file, replace(invocation, test=_test_of(path)))
    return next(kind for kind in KINDS if kind.accepts(file)).load(file, invocation)


def is_a_suite(targets: Sequence[Path]) -> bool:
    """A folder, or several files of tests."""
    first = file_of(targets[0])
    is_named = first != targets[0]
    return first.is_dir() or (
        bool(targets[1:]) and first.is_file() and (is_named or is_tests(first))
    )


def load_tests(targets: Sequence[Path], invocation: Invocation) -> Reproducer:
    for file in map(file_of, targets):
        if not (file.is_dir() or (file.is_file() and file.suffix == ".py")):
            raise UsageError(
                f"{file} is no folder or Python file. Check the path, and give pytest's own "
                "arguments after `--`."
            )
    return load_suite([(file_of(each), _test_of(each)) for each in targets], invocation)


def load_piped(data: bytes, invocation: Invocation) -> Reproducer:
    """As if it had been saved in the current folder."""
    path = (invocation.cwd or Path.cwd()) / PIPED
    if len(data) > SOURCE_LIMIT:
        raise UsageError(f"A script may have {format_size(SOURCE_LIMIT)}. Move its data to a file.")
    if not (source := as_python(as_source(data, "The standard input"))).strip():
        raise UsageError("The standard input is empty. Pipe a script in, or name its file.")
    load = tests_in if tests_never_run(source) else runnable
    return load(path, source, invocation)


def _test_of(target: Path) -> str:
    return "" if file_of(target) == target else str(target).partition("::")[2]
