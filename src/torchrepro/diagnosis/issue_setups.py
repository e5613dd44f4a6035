"""Other set-ups to try, when the first does not show a bug report's bug."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from torchrepro.errors import UsageError
from torchrepro.evidence import failures
from torchrepro.evidence.records import Observation
from torchrepro.gpus.modes import DEFAULT_MEMORY
from torchrepro.issues.issue import FOLLOWS_TORCH, Issue
from torchrepro.probing.request import Request
from torchrepro.source.needs import PACKAGES
from torchrepro.stacks import catalogue
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.extras import requirement_name

_NO_FOLDER = re.compile(
    r"(?:No such file or directory: '|Parent directory )(?:\./)?(\w[\w-]*(?:/\w[\w-]*)*)"
    r"(?:/[\w.-]+'| does not exist)"
)
# By capability, the cards that differ from the usual virtual one.
_CARDS = {
    "7.0": r"V100|TITAN V\b",
    "7.5": r"\bT4\b|RTX 20\d0|GTX 16\d0|TITAN RTX|Quadro RTX",
    "8.9": r"RTX 40\d0|\bL40?S?\b|\bAda\b",
    "8.6": r"RTX 30\d0|RTX A\d000|\bA(10G?|40)\b",
    "9.0": r"H(100|200|800|20)\b",
}


def as_on_the_authors_machine(request: Request, issue: Issue) -> Request | None:
    """With the reported Python, numpy and GPUs. None when that changes nothing.

    These come second: a search moves along releases that have no wheel for one Python or numpy.
    """
    versions, stack, gpus = issue.versions, request.stack, request.gpus
    with suppress(UsageError):
        series = catalogue.python_series(versions.python or "")
        if isinstance(stack.torch, Release) and series != stack.torch.python:
            stack = replace(stack, python=series)
    numpy = versions.packages.get("numpy", "")
    is_used = "numpy" in request.script.text and "numpy" not in map(requirement_name, stack.extras)
    if is_used and re.fullmatch(r"\d+(\.\d+)+", numpy):
        stack = replace(stack, extras=(*stack.extras, f"numpy=={numpy}"))
    # torch hands einsum's planning to this package where it finds it, as it does on Colab.
    if "einsum(" in request.script.text and "opt-einsum" not in map(requirement_name, stack.extras):
        stack = replace(stack, extras=(*stack.extras, "opt-einsum"))
    if gpus.inferred and re.search("device_count|DataParallel", request.script.text):
        gpus = replace(gpus, count=max(gpus.count, min(len(versions.gpus or ()), 8)))
    card = "".join((versions.gpus or ())[:1])
    capability = next((each for each, names in _CARDS.items() if re.search(names, card)), "")
    if capability and gpus.count and gpus.mode in (None, "virtual") and not gpus.cards:
        gpus = replace(gpus, mode="virtual", capability=gpus.capability or capability)
    changed = replace(request, stack=stack, gpus=gpus)
    return changed if changed != request else None


def with_what_it_lacked(request: Request, seen: Observation) -> tuple[Request, str] | None:
    """For a run that stopped short of the bug for want of something; and what that is."""
    words, stack, gpus = failures.ending(seen), request.stack, request.gpus
    module = re.search(r"No module named '(\w+)'", words)
    package = PACKAGES.get(module[1]) if module else None
    if package and package not in map(requirement_name, stack.extras):
        return replace(request, stack=replace(stack, extras=(*stack.extras, package))), package
    folder = _NO_FOLDER.search(words)
    if folder and (marker := f"{folder[1]}/.keep") not in request.script.files:
        script = replace(request.script, files={**request.script.files, marker: b""})
        return replace(request, script=script), f"a folder {folder[1]}"
    is_virtual = (
        any(each.kind in ("hooked", "skipped") for each in seen.events) or gpus.mode == "virtual"
    )
    if "CUDA out of memory" in words and is_virtual and gpus.memory == DEFAULT_MEMORY:
        return replace(request, gpus=replace(gpus, memory=80 << 30)), "80 GiB of GPU memory"
    return None


def without_pins(request: Request, issue: Issue) -> Iterator[Request]:
    """For when the report's packages have no wheels for the stack: unpinned, and then left out."""
    extras, imported = request.stack.extras, request.script.needs.packages
    loose = [requirement_name(each) if each in issue.packages else each for each in extras]
    known = [
        new
        for old, new in zip(extras, loose, strict=True)
        if old not in issue.packages or new in imported
    ]
    for fewer in dict.fromkeys([(*loose,), (*known,)]):
        if fewer != extras:
            yield replace(request, stack=replace(request.stack, extras=fewer))


def guessed_packages(request: Request) -> list[str]:
    """Those that the script imports at a version which neither the report nor torch decides."""
    imported = [each for each in request.script.needs.packages if not FOLLOWS_TORCH.fullmatch(each)]
    return [each for each in imported if each in request.stack.extras and each != "pytest"]
