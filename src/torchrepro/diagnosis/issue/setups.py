"""Other set-ups to try, when the first does not show a bug report's bug."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from torchrepro.errors import UsageError
from torchrepro.evidence import failures
from torchrepro.evidence.records import Record
from torchrepro.gpus.modes import MAX_GPUS, MAX_MEMORY, GpuRequest
from torchrepro.issues.issue import FOLLOWS_TORCH, Candidate, Issue, Versions
from torchrepro.probing.request import Request
from torchrepro.settings.case import Case
from torchrepro.source.needs import PACKAGES
from torchrepro.stacks import catalogue
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.extras import requirement_name
from torchrepro.text import count_of, listed

_NO_FOLDER = re.compile(
    r"(?:No such file or directory: '|Parent directory )(?:\./)?(\w[\w-]*(?:/\w[\w-]*)*)"
    r"(?:/[\w.-]+'| does not exist)"
)
_NO_GPU = re.compile("no NVIDIA driver|No CUDA GPUs|no CUDA-capable device|pin_memory.*accelerator")
# By capability, the cards that differ from the usual virtual one.
_CARDS = {
    "3.7": r"\bK80\b",
    "6.0": r"\bG?P100\b",
    "6.1": r"GTX 10\d0|TITAN X[p ]|\bP40?\b",
    "7.0": r"V100|TITAN V\b",
    "7.5": r"\bT4\b|RTX 20\d0|GTX 16\d0|TITAN RTX|Quadro RTX",
    "8.9": r"RTX 40\d0|\bL40?S?\b|\bAda\b",
    "8.6": r"RTX 30\d0|RTX A\d000|\bA(10G?|40)\b",
    "9.0": r"H(100|200|800|20)\b",
    "10.0": r"\bG?B200\b",
    "12.0": r"RTX 50\d0|Blackwell",
}
_COUNTS_THEM = re.compile("device_count|DataParallel")
# These keep torch's and oneDNN's kernels from using what the author's CPU lacks.
CPU_KERNELS = ("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA")
_NARROWER = {"AVX2": ("avx2", "AVX2"), "no AVX2": ("default", "SSE41")}


def as_on_the_authors_machine(
    request: Request, case: Case, issue: Issue
) -> tuple[Request, str] | None:
    """With its Python, numpy, GPUs and CPU, and those in words. None when that changes nothing.

    These come second: a search moves along releases that have no wheel for one Python or numpy.
    """
    versions, stack, script = issue.versions, request.stack, request.script
    changes = []
    if isinstance(stack.torch, Release):
        with suppress(UsageError):
            series = catalogue.python_series(versions.python or "")
            if series != stack.torch.python and not case.settings.python:
                stack = replace(stack, python=series)
                changes.append(f"Python {series}")
        numpy, named = versions.packages.get("numpy", ""), [*map(requirement_name, stack.extras)]
        is_used = "numpy" in script.text and re.fullmatch(r"\d+(\.\d+)+", numpy)
        # torch hands einsum's planning to opt-einsum where it finds it, as it does on Colab.
        wanted = [f"numpy=={numpy}"] * bool(is_used) + ["opt-einsum"] * ("einsum(" in script.text)
        added = [each for each in wanted if requirement_name(each) not in named]
        stack, changes = replace(stack, extras=(*stack.extras, *added)), [*changes, *added]
    gpus, of_its_gpus = _with_its_gpus(request, case, issue.versions)
    if versions.cpu in _NARROWER and not gpus.count and not script.env.keys() & {*CPU_KERNELS}:
        narrower = dict(zip(CPU_KERNELS, _NARROWER[versions.cpu], strict=True))
        script = replace(script, env={**script.env, **narrower})
        changes.append(f"kind of CPU ({versions.cpu})")
    changes += of_its_gpus
    changed = replace(request, script=script, stack=stack, gpus=gpus)
    return (changed, f"the report's {listed(changes)}") if changes else None


def _with_its_gpus(
    request: Request, case: Case, versions: Versions
) -> tuple[GpuRequest, list[str]]:
    gpus, changes = request.gpus, []
    count = min(len(versions.gpus or ()), MAX_GPUS)
    if gpus.inferred and count > gpus.count and _COUNTS_THEM.search(request.script.text):
        gpus = replace(gpus, count=count)
        changes.append(count_of(count, "GPU"))
    if not gpus.count or gpus.mode not in (None, "virtual") or gpus.cards:
        return gpus, changes
    card = "".join((versions.gpus or ())[:1])
    capability = next((each for each, names in _CARDS.items() if re.search(names, card)), "")
    if capability and not gpus.capability:
        gpus = replace(gpus, mode="virtual", capability=capability)
        changes.append(f"capability {capability}")
    memory = min(versions.gpu_memory or gpus.memory, MAX_MEMORY)
    if memory != gpus.memory and not case.settings.gpu_memory:
        gpus = replace(gpus, mode="virtual", memory=memory)
        changes.append(f"{memory / 2**30:.3g} GiB of GPU memory")
    return gpus, changes


def with_what_it_lacked(request: Request, record: Record) -> tuple[Request, str] | None:
    """For a run that stopped short of the bug for want of something; and what that is."""
    seen = record.observation
    words, stack, gpus = failures.ending(seen), request.stack, request.gpus
    module = re.search(r"No module named '(\w+)'|pip install (\w+)", words)
    package = PACKAGES.get(module[1] or module[2]) if module else None
    if package and package not in map(requirement_name, stack.extras):
        return replace(request, stack=replace(stack, extras=(*stack.extras, package))), package
    said = "\n".join([words, seen.exception.traceback if seen.exception else ""])
    if not (gpus.count or gpus.declined) and _NO_GPU.search(said):
        return replace(request, gpus=replace(gpus, count=1, inferred=True)), "a GPU"
    if gpus.inferred and gpus.count == 1 and "invalid device ordinal" in said:
        return replace(request, gpus=replace(gpus, count=2)), "a second GPU"
    folder = _NO_FOLDER.search(words)
    if folder and (marker := f"{folder[1]}/.keep") not in request.script.files:
        script = replace(request.script, files={**request.script.files, marker: b""})
        return replace(request, script=script), f"a folder {folder[1]}"
    if larger := request.on_larger_gpus(record):
        return larger, f"{larger.gpus.memory >> 30} GiB of GPU memory"
    return None


def without_pins(request: Request, candidate: Candidate) -> Iterator[Request]:
    """For when the report's packages have no wheels for the stack: unpinned, and then left out."""
    extras, imported = request.stack.extras, request.script.needs.packages
    loose = [requirement_name(each) if each in candidate.packages else each for each in extras]
    known = [
        new
        for old, new in zip(extras, loose, strict=True)
        if old not in candidate.packages or new in imported
    ]
    for fewer in dict.fromkeys([(*loose,), (*known,)]):
        if fewer != extras:
            yield replace(request, stack=replace(request.stack, extras=fewer))


def guessed_packages(request: Request) -> list[str]:
    """Those that the script imports at a version which neither the report nor torch decides."""
    imported = [each for each in request.script.needs.packages if not FOLLOWS_TORCH.fullmatch(each)]
    return [each for each in imported if each in request.stack.extras and each != "pytest"]
