"""Going on without the inferred packages that a stack cannot have."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from packaging.version import Version

from torchrepro.files import digest
from torchrepro.stacks.extras import requirement_name
from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.network import index_url
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.store import Store
from torchrepro.stacks.uv import NoSolutionError


def what_can_be_had(
    spec: StackSpec, stack: Stack, resolve: Callable[[Sequence[str]], Sequence[Wheel]], store: Store
) -> list[str]:
    """A guess that does not fit loses its pin, and failing that is left out."""
    needed = [each for each in spec.extras if each not in spec.guessed]
    guessed = [each for each in spec.extras if each in spec.guessed]

    def fits(requirements: Sequence[str]) -> bool:
        with suppress(NoSolutionError):
            return all(_suits(wheel, stack) for wheel in resolve(requirements))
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
        if not fits(needed):
            return [*spec.extras]  # the user has chosen that numpy
        return with_most_of(needed, guessed)

    if not guessed:
        return needed
    name = digest(
        spec.extras, guessed, stack.info.python, stack.pins, str(spec.extras_until), index_url()
    )
    return store.remembered(f"resolutions/guesses-{name}.json", list[str], look_up)


def _suits(wheel: Wheel, stack: Stack) -> bool:
    """A torch from before 2.3 cannot use numpy 2, and its metadata does not say so."""
    is_numpy_2 = wheel.name == "numpy" and Version(wheel.version).major >= 2
    return not (is_numpy_2 and Version(stack.info.torch).release < (2, 3))
