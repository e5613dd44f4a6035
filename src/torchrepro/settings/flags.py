"""The settings that a command's flags, or a function's keywords, give."""

import datetime
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchrepro.errors import UsageError, suggest
from torchrepro.gpus.modes import MAX_MEMORY, parse_capability
from torchrepro.settings.options import Places, Variables, listed
from torchrepro.settings.parsing import models_from, release_spec, requirements_from
from torchrepro.settings.settings import Settings
from torchrepro.stacks import catalogue
from torchrepro.stacks.checkouts import Checkout, parse_source
from torchrepro.stacks.sources.image import ImageSource
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import HOST, named_stack
from torchrepro.units import parse_size

_CHOOSE_THE_STACK = ("torch", "stack", "wheel", "image")
_INFERRED = ("gpus", "packages", "launcher", "models", "files")
_BRING_A_PYTHON = ("wheel", "image", "images", "wheels", "nightly")


def from_flags(
    options: Mapping[str, Any], args: Sequence[str] = (), *, searching: bool = False
) -> Settings:
    """Raises UsageError for a value that cannot be read, and for flags that clash."""
    if isinstance(args, str):
        raise UsageError(f"args is a list of words. Write args={args.split()!r}.")
    given = {name: v for name, v in options.items() if v is not None and v is not False}
    if not searching and (bad := given.pop("bad", None)):
        if given.get("torch"):
            raise UsageError("--bad and --torch both name the release with the bug. Give one.")
        given["torch"] = bad
    _refuse_clashes(given)
    sources, models = listed(given.pop("source", ())), listed(given.pop("model", ()))
    stack = _chosen_stack({name: given.pop(name) for name in _CHOOSE_THE_STACK if name in given})
    values: dict[str, Any] = {
        name: _PARSERS[name](value) if name in _PARSERS else value
        for name, value in given.items()
        if value
        or name in ("gpus", "nproc_per_node", "tolerance", "capability", "cluster", "history")
    }
    flags = Settings(
        **values,
        args=tuple(args) or None,
        stack=stack,
        models=models_from(models),
        hangs_after=given.get("timeout"),
        searching=searching or None,
    )
    return _with_checkouts(flags, [*map(parse_source, sources)])


def _with_checkouts(flags: Settings, checkouts: list[Checkout]) -> Settings:
    """One that names no commit is searched along, if there is a search."""
    for checkout in checkouts:
        checkout.require_package()
    can_move = flags.searching or flags.timeline
    moving = tuple(each for each in checkouts if can_move and each.revision is None)
    standing = [each for each in checkouts if each not in moving]
    provided = [each.package for each in (checkouts if flags.searching else standing)]
    return replace(
        flags,
        moving=moving,
        overlays=tuple(each.overlay() for each in standing),
        provided=(*provided, *([flags.package.replace("-", "_")] if flags.package else [])),
        cautions=tuple(
            f"{each.package} has uncommitted edits, and --source reads only commits. "
            "Commit them to have them run."
            for each in checkouts
            if each.revision in (None, "HEAD") and each.has_uncommitted_edits()
        ),
    )


def _refuse_clashes(given: Mapping[str, Any]) -> None:
    if given.get("gpus") and given.get("gpu") == "none":
        raise UsageError("--gpus asks for GPUs and --gpu none for none. Drop one.")
    if "capability" in given and (given.get("gpu", "virtual") != "virtual" or given.get("cards")):
        raise UsageError("--capability is the virtual card's. Drop it, or use --gpu virtual.")
    if given.get("python") and (given.get("stack") == HOST or any(map(given.get, _BRING_A_PYTHON))):
        raise UsageError("That stack brings its own Python. Drop --python, or use --torch.")
    if given.get("keep") == "":
        raise UsageError("--keep is empty. Give it a folder, or leave it out.")
    if not given.get("good", "unset").strip():
        raise UsageError("--good is empty. Give it a release, or leave it out.")


def _chosen_stack(given: Mapping[str, Any]) -> StackSpec | None:
    if len(given) > 1:
        raise UsageError(f"--{' and --'.join(given)} each choose the stack. Give only one.")
    for name, value in given.items():
        if not value:
            raise UsageError(f"--{name} is empty. Give it a value, or leave it out.")
        if name == "wheel":
            return StackSpec(Path(value).resolve())
        if name == "image":
            return StackSpec(ImageSource(value))
        return release_spec(value) if name == "torch" else named_stack(value)
    return None


def _gpu_memory(text: str) -> int:
    if not 0 < (size := parse_size(text, "--gpu-memory")) <= MAX_MEMORY:
        raise UsageError(f"--gpu-memory is {text}. Give up to {MAX_MEMORY >> 30}GiB.")
    return size


def _date(value: object) -> datetime.date:
    try:
        return datetime.datetime.fromisoformat(str(value)).date()
    except ValueError:
        raise UsageError(f"--date is {value}. Write a day like 2024-07-31.") from None


def _not_inferred(value: Variables) -> tuple[str, ...]:
    names = ",".join(listed(value)).replace(" ", "").split(",")
    for name in (each for each in names if each not in (*_INFERRED, "all")):
        raise UsageError(f"--no-infer does not know {name!r}. {suggest(name, [*_INFERRED, 'all'])}")
    return _INFERRED if "all" in names else tuple(names)


def _words(value: Variables) -> tuple[str, ...]:
    return tuple(listed(value))


def _paths(value: Places) -> tuple[Path, ...]:
    return tuple(map(Path, listed(value)))


def _mounts(value: Places) -> tuple[Path, ...]:
    # Unlike Path.expanduser, this never raises.
    return tuple(Path(os.path.expanduser(each)).absolute() for each in listed(value))  # noqa: PTH111


# An option that is not here becomes the field of its name as it is.
_PARSERS: dict[str, Callable[[Any], object]] = {
    "script": Path,
    "date": _date,
    "env": _words,
    "include": _paths,
    "mount": _mounts,
    "apex": lambda name: catalogue.find_apex(name).name,
    "packages": lambda value: requirements_from(listed(value)),
    "requirements": _paths,
    "python": catalogue.python_series,
    "gpu_memory": _gpu_memory,
    "max_download": lambda text: parse_size(text, "--max-download"),
    "capability": parse_capability,
    "match": _words,
    "images": lambda value: tuple(",".join(listed(value)).split(",")),
    "wheels": str,
    "history": str,
    "only": _words,
    "junit": Path,
    "keep": Path,
    "no_infer": _not_inferred,
    "out": Path,
}
