"""Copy a stack out of the store as one tree, to stand at /opt/stack in an image.

    python -m torchrepro.stacks.export STACK FOLDER

The Dockerfiles run this, and `torchrepro build` calls it, so both give the same files.
"""

import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from torchrepro.errors import TorchreproError
from torchrepro.progress import Progress
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import installed, resolve, stack_by_name
from torchrepro.stacks.store import Store


def export(spec: StackSpec, store: Store, folder: Path) -> None:
    """Always the full stack, since an image may be run on a real card."""
    with installed(resolve(replace(spec, full=True), store), store) as stack:
        assert stack.python_prefix
        prefix = folder / "python"
        shutil.copytree(stack.python_prefix, prefix, symlinks=True, copy_function=_link_or_copy)
        packages = next(prefix.glob("lib/python3.*/site-packages"))
        for site in reversed(stack.sites):
            shutil.copytree(site, packages, copy_function=_link_or_copy, dirs_exist_ok=True)


def _link_or_copy(source: str, target: str) -> None:
    Path(target).unlink(missing_ok=True)  # writing through a link would change the store
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


if __name__ == "__main__":
    try:
        export(stack_by_name(sys.argv[1]), Store.from_environment(Progress()), Path(sys.argv[2]))
    except TorchreproError as error:
        sys.exit(str(error))
