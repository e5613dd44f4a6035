"""The settings that requirements files, and a notebook's installs, give."""

from copy import deepcopy

from packaging.requirements import Requirement

from torchrepro.errors import UsageError
from torchrepro.reproducers.requirements import Requirements, holds_for
from torchrepro.settings.parsing import release_spec, torch_allowed_by
from torchrepro.settings.settings import Settings
from torchrepro.stacks.catalogue import find_release


def read_requirements(flags: Settings, installs: Requirements | None = None) -> Requirements:
    found = deepcopy(installs) if installs else Requirements()
    for file in flags.requirements:
        found.add_file(file)
    return found


def torch_pin(found: Requirements, python: str | None) -> str | None:
    """The last specifier whose marker holds: for `python`, or else for its own release's."""
    for pin in map(Requirement, reversed(found.torch_pins)):
        series = python or (
            pin.marker and find_release(torch_allowed_by(str(pin.specifier))).python
        )
        if not series or holds_for(pin, series):
            return str(pin.specifier)
    if found.torch_pins and not python:
        raise UsageError(
            f"`{found.torch_pins[-1]}` is not for that release's usual Python. Give --python."
        )
    return None


def from_requirements(found: Requirements, flags: Settings) -> Settings:
    """A pin that fits only the listed torch is lifted when another torch runs."""
    packages, cautions = found.packages, [*found.cautions]
    pin = torch_pin(found, flags.python)
    version = pin and torch_allowed_by(pin)
    if pin and not flags.python and sum(";" in each for each in found.torch_pins) > 1:
        cautions.append(f"torch is pinned for each Python, and {pin} is taken. --python chooses.")
    stack = release_spec(version) if version else None
    instead = flags.stack if stack and flags.stack and flags.stack.torch != stack.torch else None
    if instead or flags.torch_moves:
        packages, lifted = found.for_another_torch()
        cautions += lifted
    if instead:
        cautions.append(f"torch{pin} is listed, and {instead.title} is run instead.")
    return Settings(
        stack=None if flags.torch_moves else stack,
        bad=version if "==" in (pin or "") else None,
        packages=tuple(packages),
        cautions=tuple(cautions),
    )
