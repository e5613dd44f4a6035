"""Looking for a release without the bug. Only that can tell a smaller script that has lost it."""

from contextlib import suppress
from dataclasses import replace

from torchrepro.errors import UnavailableError
from torchrepro.probing.least_stack import least_stack
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.stacks.catalogue import Release, releases
from torchrepro.stacks.spec import StackSpec

_MOST_TRIED = 3


def stored_good_release(prober: Prober, request: Request) -> StackSpec | None:
    """Among those that need no download: the newest, the oldest, and then the nearest."""
    bad = request.stack.torch
    if not isinstance(bad, Release):
        return None
    stacks = {each: replace(request.stack, torch=each) for each in releases() if each != bad}
    stored = [each for each, stack in stacks.items() if _is_stored(prober, request.on(stack))]
    nearest = sorted(stored, key=lambda each: abs(each.date - bad.date))
    chosen = [*dict.fromkeys([*stored[-1:], *stored[:1], *nearest])][:_MOST_TRIED]
    for stack in map(stacks.__getitem__, chosen):
        if prober.run(request.on(stack)).judgement.verdict == "absent":
            prober.progress.note(f"The bug is absent on {stack.title}, and must stay so.")
            return stack
    return None


def _is_stored(prober: Prober, request: Request) -> bool:
    with suppress(UnavailableError):
        return all(map(prober.store.has, least_stack(request, prober.store, offline=True).sites))
    return False
