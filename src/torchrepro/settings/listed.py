"""The settings that requirements files, and a notebook's installs, give."""

from copy import deepcopy

from torchrepro.reproducers.requirements import Requirements
from torchrepro.settings.parsing import release_spec, torch_allowed_by
from torchrepro.settings.settings import Settings


def read_requirements(flags: Settings, installs: Requirements | None = None) -> Requirements:
    found = deepcopy(installs) if installs else Requirements()
    for file in flags.requirements:
        found.add_file(file)
    return found


def from_requirements(found: Requirements, flags: Settings) -> Settings:
    """A pin that fits only the listed torch is lifted when another torch runs."""
    packages, cautions = found.packages, [*found.cautions]
    version = found.torch and torch_allowed_by(found.torch)
    stack = release_spec(version) if version else None
    instead = flags.stack if stack and flags.stack and flags.stack.torch != stack.torch else None
    if instead or flags.torch_moves:
        packages, lifted = found.for_another_torch()
        cautions += lifted
    if instead:
        cautions.append(f"torch{found.torch} is listed, and {instead.title} is run instead.")
    return Settings(
        stack=None if flags.torch_moves else stack,
        bad=version if "==" in (found.torch or "") else None,
        packages=tuple(packages),
        cautions=tuple(cautions),
    )
