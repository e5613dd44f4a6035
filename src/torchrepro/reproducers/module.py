"""A module of the project in the current folder, run as `python -m NAME`."""

from dataclasses import replace
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.reproducers.bundle import read_source
from torchrepro.reproducers.reproducer import Invocation, Reproducer
from torchrepro.reproducers.script import runnable


def module_file(name: str, folder: Path) -> Path:
    parts = name.split(".")
    if not all(map(str.isidentifier, parts)) or name.endswith(".py"):
        raise UsageError(f"--module takes a name like package.train, and not {name!r}.")
    stems = [home.joinpath(*parts) for home in (folder, folder / "src")]
    files = [file for stem in stems for file in (stem / "__main__.py", stem.with_suffix(".py"))]
    if found := next(filter(Path.is_file, files), None):
        return found
    if name in ("pytest", "unittest"):
        raise UsageError("To run tests, give their folder or their files in place of --module.")
    raise UsageError(
        f"Neither this folder nor its src has {'/'.join(parts)}.py, or a package of that name with "
        "a __main__.py. Run the command in the project's folder."
    )


def load_module(name: str, invocation: Invocation) -> Reproducer:
    root = invocation.cwd or Path.cwd()
    file = module_file(name, root)
    packages = [each / "__init__.py" for each in file.parents if each.is_relative_to(root)][:-1]
    script = runnable(file, read_source(file), invocation, root, [*filter(Path.is_file, packages)])
    return replace(script, launcher=(*script.launcher, "-m"), targets=(name,))
