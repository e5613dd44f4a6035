"""Choosing the wheels for `--with`, once: the answer is kept, so later runs work offline."""

import datetime
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from torchrepro.credentials import without_credentials
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.files import digest, write_atomically
from torchrepro.stacks import own_torch, uv
from torchrepro.stacks.index import IndexFile, list_files, size_at
from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.network import index_url
from torchrepro.stacks.store import Store

# Old torch releases need these, and they were published as wheels only years later.
LATE_WHEELS = ("future", "lit", "pyyaml")
_DAYS_PAST_PERIOD = (0, 120, 365, 730, 1460)
_MOST_ASKED_FOR_THEIR_SIZE = 3
# By file and index: the probes of one command share an answer that is not kept for the period.
_undated_answers: dict[tuple[Path, str], list[Wheel]] = {}


def requirement_name(text: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise UsageError(
            f"{text!r} is not a requirement. Write a name or a pin, like transformers==4.1.1."
        ) from None
    name = canonicalize_name(requirement.name)
    if requirement.url:
        raise UsageError(f"{text!r} names a URL. Give a name from your index, or use --source.")
    if name == "torch":
        raise UsageError("Choose torch with --torch, --stack or --wheel.")
    if name == "apex":
        raise UsageError("PyPI's `apex` is an unrelated web toolkit. Use --apex for NVIDIA's.")
    return name


def choose_wheels(
    store: Store,
    requirements: Sequence[str],
    python: str,
    period_end: datetime.date | None,
    kept: Sequence[str],
    *,
    offline: bool = False,
    index: str = "",
    any_date: Sequence[str] = (),
    beside: str | None = None,
    before_resolving: Callable[[], None] = lambda: None,
) -> list[Wheel]:
    """What must be added to the `kept` pins to meet the requirements.

    The date limit moves past the period only as far as it must. Kept packages other than torch
    give way only when they are asked for by name, or when nothing else fits. An `index` is asked
    beside the user's own, and the packages in `any_date` are free of the limit. `beside` is the
    version of a torch that the user's index does not have.
    """
    own = [beside, without_credentials(index)] if beside else []
    name = digest(sorted(requirements), python, str(period_end), kept, *own)
    answer = store.root / "resolutions" / f"{name}.json"
    stopgap = answer.with_suffix(".undated.json")  # serves only when no index can be asked
    if (wheels := _read(answer)) is not None:
        return wheels
    if offline:
        if (wheels := _read(stopgap)) is None:
            raise UnavailableError("These requirements have not been resolved yet.")
        return wheels
    asked_of = (answer, index_url())
    if asked_of in _undated_answers:
        return _undated_answers[asked_of]

    before_resolving()
    try:
        wheels, of_the_period = _resolve(
            store, requirements, python, period_end, kept, index, any_date, beside
        )
    except UnavailableError as error:
        if isinstance(error, uv.NoSolutionError) or (wheels := _read(stopgap)) is None:
            raise
        of_the_period = False
    text = json.dumps([wheel.model_dump() for wheel in wheels])
    write_atomically(answer if of_the_period else stopgap, text)
    if not of_the_period:
        _undated_answers[asked_of] = wheels
        store.progress.note(
            f"Your package index gives no upload dates, so these are the newest that fit, not "
            f"those of {period_end}: {', '.join(wheel.pin for wheel in wheels)}. Pin the versions "
            "with --with, or point UV_DEFAULT_INDEX at an index that has dates."
        )
    return wheels


@cache
def least_download(requirement: str, index: str) -> int:
    """Its smallest wheel, by the index's list; 0 when that does not tell."""
    wanted, files = Requirement(requirement), list[IndexFile]()
    with suppress(UnavailableError):
        for file in list_files(wanted.name, index):
            with suppress(InvalidWheelFilename):
                version = parse_wheel_filename(file.filename)[1]
                files += [file] if wanted.specifier.contains(version, prereleases=True) else []
    are_few = len(files) <= _MOST_ASKED_FOR_THEIR_SIZE
    sizes = (file.size or (size_at(file.url, [index]) if are_few else 0) for file in files)
    return min(sizes, default=0)


def _read(answer: Path) -> list[Wheel] | None:
    with suppress(OSError, ValueError, TypeError):
        return [Wheel(**entry) for entry in json.loads(answer.read_bytes())]
    return None


def _resolve(
    store: Store,
    requirements: Sequence[str],
    python: str,
    period_end: datetime.date | None,
    kept: Sequence[str],
    index: str,
    any_date: Sequence[str],
    beside: str | None,
) -> tuple[list[Wheel], bool]:
    """The wheels, and whether an index with dates would have given the same."""
    asked = {canonicalize_name(Requirement(text).name) for text in requirements}
    dates = [period_end + datetime.timedelta(days) for days in _DAYS_PAST_PERIOD if period_end]
    others = [pin for pin in kept if pin.partition("==")[0] not in asked]
    torch_only = [pin for pin in kept if pin.startswith("torch==")]
    present = own_torch.versions_beside(beside, kept, requirements) if beside else {}
    if beside:
        torch_only = own_torch.companion_limits(beside)
        others = [*(pin for pin in others if pin.partition("==")[0] not in present), *torch_only]
    attempts = [(pins, until) for pins in (others, torch_only) for until in [*dates, None]]
    late = {*LATE_WHEELS, *any_date, *(pin.partition("==")[0] for pin in kept)} - asked
    late |= {*own_torch.COMPANIONS} if beside and index else set()  # PyTorch's index has no dates
    title = f"Resolving {', '.join(requirements)}"
    with store.scratch() as scratch, store.progress.task(title):
        wanted = [*requirements, *(own_torch.stand_in(*each, scratch) for each in present.items())]
        wanted += own_torch.withdrawn_torchvision(beside, requirements)
        for attempt, (pins, until) in enumerate(attempts, 1):
            try:
                found = uv.find_resolution(
                    wanted,
                    python,
                    scratch,
                    until=until,
                    constraints=pins,
                    any_date=[*late],
                    index=index,
                )
                break
            except uv.NoSolutionError:
                if attempt == len(attempts):
                    raise
    wheels = [wheel for wheel in found.wheels if wheel.pin not in kept]
    if beside and index:
        own_torch.require_the_same_build(beside, wheels)
    # uv drops undated files under any date limit, so they win only once the limit is gone.
    unchecked = found.undated - late - _pinned(requirements)
    return wheels, not (period_end and until is None and unchecked)


def _pinned(requirements: Sequence[str]) -> set[str]:
    return {
        canonicalize_name(requirement.name)
        for requirement in map(Requirement, requirements)
        for clause in requirement.specifier
        if clause.operator in ("==", "===") and "*" not in clause.version
    }
