"""`torchrepro build`."""

from torchrepro.cli.context import open_store
from torchrepro.errors import UsageError
from torchrepro.runners.stack_image import build_image
from torchrepro.stacks.stack import HOST, stack_by_name


def build(name: str) -> None:
    if name == HOST:
        raise UsageError("The host stack has no lock to build from. Name another stack.")
    print(build_image(stack_by_name(name), name.replace("+", "-"), open_store()))
