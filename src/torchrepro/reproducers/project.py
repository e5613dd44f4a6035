"""The project that a script or a test belongs to, and its files."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from torchrepro.evidence.storage import SUFFIX
from torchrepro.processes import run_helper

MANIFESTS = ("pyproject.toml", "requirements.txt", "setup.py", "setup.cfg")
_NO_PART_OF_IT = ("__pycache__", "node_modules")
_MARKS_ANOTHER_TOOLS = ("pyvenv.cfg", "conda-meta")


def home_of(folder: Path) -> Path | None:
    """The nearest folder that declares a project, or the top of the checkout. None outside git."""
    upward = [folder, *folder.parents]
    top = next((each for each in upward if (each / ".git").exists()), None)
    within = upward[: upward.index(top)] if top else []
    return next((e for e in within if any((e / name).is_file() for name in MANIFESTS)), top)


def tracked_files(folder: Path) -> list[str]:
    """Those below the folder. Our own results stay out, or each run would change the next's key."""
    names: list[str] = []
    if home_of(folder):
        with suppress(OSError):  # without git, a run says which files it missed
            git = ["git", "-c", "core.fsmonitor=false", "-C", str(folder)]
            listed = run_helper([*git, "ls-files", "-z", "--recurse-submodules"]).stdout
            names = [*filter(None, listed.split("\0"))]
    results = {PurePosixPath(name).parent for name in names if name.endswith(SUFFIX)}
    ours = (SUFFIX, ".md", ".svg", ".jsonl", ".diff")
    return [e for e in names if not (e.endswith(ours) and PurePosixPath(e).parent in results)]


def files_below(folder: Path) -> Iterator[Path]:
    """Without hidden ones, caches, environments and our own results."""
    for parent, folders, files in os.walk(folder):
        is_foreign = any(e in _MARKS_ANOTHER_TOOLS or e.endswith(SUFFIX) for e in folders + files)
        if is_foreign and parent != str(folder):
            folders.clear()
            continue
        folders[:] = sorted(e for e in folders if e[0] != "." and e not in _NO_PART_OF_IT)
        wanted = (e for e in sorted(files) if e[0] != "." and not e.endswith(SUFFIX))
        yield from (Path(parent, name) for name in wanted)


def would_replace(name: str, modules: Collection[str]) -> bool:
    """Whether the file would be imported in place of one of the stack's modules."""
    return name.removeprefix("src/").partition("/")[0].removesuffix(".py") in modules
