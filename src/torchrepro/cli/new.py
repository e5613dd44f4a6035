"""`torchrepro new`."""

from collections.abc import Sequence
from pathlib import Path

from torchrepro.labs.lab import OWN_LABS
from torchrepro.labs.manifest import FILENAME
from torchrepro.labs.scaffold import create_lab
from torchrepro.probing.scripts import load_script
from torchrepro.stacks.catalogue import find_release


def new(
    name: str,
    source: Path,
    args: Sequence[str],
    *,
    torch: str,
    gpus: int,
    match: Sequence[str],
    extras: Sequence[str],
) -> None:
    script, version = load_script(source, args, cwd=Path.cwd()), find_release(torch).version
    folder = create_lab(
        OWN_LABS, name, script, torch=version, gpus=gpus, match=match, extras=extras
    )
    step = "" if match else f"Set `torch` and `match` in {folder / FILENAME}. "
    print(f"Made {folder}. {step}Run it with `torchrepro run {name}`.")
