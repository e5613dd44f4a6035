"""A file of pytest or unittest tests, or one test in it, run by pytest."""

from dataclasses import replace
from pathlib import Path

from torchrepro.errors import UsageError, suggest
from torchrepro.reproducers.bundle import read_source
from torchrepro.reproducers.reproducer import Invocation, Reproducer
from torchrepro.reproducers.script import runnable
from torchrepro.source.pasted import as_python
from torchrepro.source.test_discovery import defined_tests, tests_never_run

_RUNNER = "torchrepro_tests"
_SETTINGS = ("conftest.py", "pytest.ini", "__init__.py", "pyproject.toml", "setup.cfg", "tox.ini")


class Tests:
    def accepts(self, path: Path) -> bool:
        return path.suffix == ".py" and bool(tests_never_run(as_python(read_source(path))))

    def load(self, path: Path, invocation: Invocation) -> Reproducer:
        source = as_python(read_source(path))
        known = defined_tests(source)
        if invocation.test and known and invocation.test.partition("[")[0] not in known:
            raise UsageError(
                f"{path} has no test {invocation.test}. {suggest(invocation.test, known)}"
            )
        # pytest reads these from each folder between the project's and the file's.
        folder, top = (
            path.resolve().parent,
            invocation.cwd or invocation.top or path.resolve().parent,
        )
        above = [folder, *(each for each in folder.parents if each.is_relative_to(top))]
        settings = [each / name for each in above for name in _SETTINGS if _is_pytests(each / name)]
        root = settings[-1].parent if settings else folder
        root = root.parent if (root / "__init__.py").is_file() else root
        script = runnable(path, source, invocation, root=root, along=settings)
        return replace(
            script,
            launcher=(*script.launcher, "-m", _RUNNER, invocation.test),
            inferred={**script.inferred} | {"tests": "tests, run by pytest"},
            needs=replace(script.needs, packages=(*script.needs.packages, "pytest")),
        )


def chosen_tests(script: Reproducer) -> str:
    """What follows `::` in its name, or pytest's `-k`. Empty when all of the file is wanted."""
    if _RUNNER not in script.launcher:
        return ""
    return script.launcher[-1] or "-k" * any(each.startswith("-k") for each in script.args)


def _is_pytests(path: Path) -> bool:
    is_shared = path.suffix != ".py" and path.name != "pytest.ini"
    return path.is_file() and (not is_shared or b"pytest" in path.read_bytes())
