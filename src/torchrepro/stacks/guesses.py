"""Going on without the inferred packages that a stack cannot have."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from torchrepro.files import digest
from torchrepro.stacks.extras import requirement_name
from torchrepro.stacks.network import index_url
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.store import Store
from torchrepro.stacks.uv import NoSolutionError


def what_can_be_had(
    spec: StackSpec, stack: Stack, resolve: Callable[[Sequence[str]], object], store: Store
) -> list[str]:
    """A guess that does not fit loses its pin, and failing that is left out."""
    needed = [each for each in spec.extras if each not in spec.guessed]
    guessed = [each for each in spec.extras if each in spec.guessed]

    def fits(requirements: Sequence[str]) -> bool:
        with suppress(NoSolutionError):
            resolve(requirements)
            return True
        return False

    def with_most_of(kept: list[str], wanted: list[str]) -> list[str]:
        if fits([*kept, *wanted]):
            return [*kept, *wanted]
        if half := len(wanted) // 2:
            return with_most_of(with_most_of(kept, wanted[:half]), wanted[half:])
        name = requirement_name(wanted[0])
        return [*kept, name] if name != wanted[0] and fits([*kept, name]) else kept

    def look_up() -> list[str]:
        if fits(spec.extras):
            return [*spec.extras]
        resolve(needed)  # if these are to blame, that is the answer
        return with_most_of(needed, guessed)

    if not guessed:
        return needed
    name = digest(
        spec.extras, guessed, stack.info.python, stack.pins, str(spec.extras_until), index_url()
    )
    return store.remembered(f"resolutions/guesses-{name}.json", list[str], look_up)
