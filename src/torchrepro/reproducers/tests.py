"""pytest or unittest tests, in folders, in files or by name, run by pytest."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from torchrepro.errors import UsageError, suggest
from torchrepro.reproducers.bundle import read_source
from torchrepro.reproducers.project import files_below, home_of
from torchrepro.reproducers.reproducer import Invocation, Reproducer
from torchrepro.reproducers.script import runnable
from torchrepro.source.pasted import as_python
from torchrepro.source.test_discovery import defined_tests, tests_never_run

_RUNNER, _SUITE = "torchrepro_tests", "torchrepro_suite"
_SETTINGS = ("conftest.py", "pytest.ini", "__init__.py", "pyproject.toml", "setup.cfg", "tox.ini")
_USUAL_NAME = re.compile(r"test_.*\.py|.*_test\.py")
_MOST_FILES = 5000


class Tests:
    def accepts(self, path: Path) -> bool:
        return path.suffix == ".py" and bool(tests_never_run(as_python(read_source(path))))

    def load(self, path: Path, invocation: Invocation) -> Reproducer:
        return tests_in(path, as_python(read_source(path)), invocation)


def tests_in(path: Path, source: bytes, invocation: Invocation) -> Reproducer:
    _require_the_test(path, source, invocation.test)
    root, settings = _root_and_settings([path.resolve().parent], invocation)
    script = runnable(path, source, invocation, root, settings, is_tests=True)
    return _run_by_pytest(script, invocation.test)


def is_tests(path: Path) -> bool:
    """For one of several targets, which pytest would run even if they can run themselves."""
    return path.is_dir() or bool(_USUAL_NAME.fullmatch(path.name)) or Tests().accepts(path)


def load_suite(targets: Sequence[tuple[Path, str]], invocation: Invocation) -> Reproducer:
    """Folders and files, each with what follows `::` in its name."""
    for path, test in targets:
        _require_the_test(path, read_source(path) if path.is_file() else b"", test)
    paths = [path.resolve() for path, _ in targets]
    files = [*dict.fromkeys(file for path, _ in targets for file in _test_files(path))]
    folders = [each for each in paths if each.is_dir()]
    root, settings = _root_and_settings([*folders, *(e.parent for e in files)], invocation, True)
    along = [*settings, *files[1:]]
    script = runnable(
        files[0], read_source(files[0]), invocation, root, along, folders, is_tests=True
    )
    names = (
        "::".join(filter(None, [path.relative_to(root).as_posix(), test]))
        for path, (_, test) in zip(paths, targets, strict=True)
    )
    return replace(_run_by_pytest(script, ""), targets=tuple(dict.fromkeys(names)))


def as_a_suite(script: Reproducer, choice: Mapping[str, Sequence[str]]) -> Reproducer:
    """Run as its project would run it, with each test's outcome noted. See torchrepro_suite.py."""
    *before, _, _ = script.launcher
    targets = script.targets or (script.name,)
    return replace(script, launcher=(*before, _SUITE, json.dumps(choice)), targets=targets)


def is_run_by_pytest(script: Reproducer) -> bool:
    return _RUNNER in script.launcher or _SUITE in script.launcher


def _run_by_pytest(script: Reproducer, test: str) -> Reproducer:
    return replace(
        script,
        launcher=(*script.launcher, "-m", _RUNNER, test),
        inferred={**script.inferred} | {"tests": "tests, run by pytest"},
        needs=replace(script.needs, packages=(*script.needs.packages, "pytest")),
    )


def _require_the_test(path: Path, source: bytes, test: str) -> None:
    known = defined_tests(source)
    if test and known and test.partition("[")[0] not in known:
        raise UsageError(f"{path} has no test {test}. {suggest(test, known)}")


def _test_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path.resolve()]
    python = [
        *islice((e for e in files_below(path.resolve()) if e.suffix == ".py"), _MOST_FILES + 1)
    ]
    if len(python) > _MOST_FILES:
        raise UsageError(
            f"{path} has over {_MOST_FILES} Python files. Name a folder of tests in it."
        )
    found = [each for each in python if _USUAL_NAME.fullmatch(each.name)]
    if not (found := found or [*filter(Tests().accepts, python)]):
        raise UsageError(
            f"The folder {path} holds no tests. Name a script in it, or a module with --module."
        )
    return found


def _root_and_settings(
    folders: Sequence[Path], invocation: Invocation, is_a_suite: bool = False
) -> tuple[Path, list[Path]]:
    """pytest reads its settings from each folder between the project's and the file's."""
    common = Path(os.path.commonpath(folders))
    home = home_of(common) if invocation.with_its_project else None
    top = invocation.cwd or invocation.top or common
    top = home if home and (home in top.parents or not common.is_relative_to(top)) else top
    above = dict.fromkeys(
        each
        for folder in folders
        for each in (folder, *folder.parents)
        if each.is_relative_to(common) or each.is_relative_to(top)
    )
    settings = [each / name for each in above for name in _SETTINGS if _is_pytests(each / name)]
    if (home or is_a_suite) and common.is_relative_to(top):
        root = top
    else:
        root = min([common, *(each.parent for each in settings)], key=lambda each: len(each.parts))
    return root.parent if (root / "__init__.py").is_file() else root, settings


def chosen_tests(script: Reproducer) -> str:
    """What follows `::` in its name, or pytest's `-k`. Empty when all of the file is wanted."""
    if _RUNNER not in script.launcher:
        return ""
    named = (each.partition("::")[2] for each in script.targets)
    return (
        script.launcher[-1]
        or next(filter(None, named), "")
        or "-k" * any(each.startswith("-k") for each in script.args)
    )


def _is_pytests(path: Path) -> bool:
    is_shared = path.suffix != ".py" and path.name != "pytest.ini"
    return path.is_file() and (not is_shared or b"pytest" in path.read_bytes())
