"""Failures that are shown as a message, each with its exit code."""

import os
from collections.abc import Iterable
from difflib import get_close_matches

from torchrepro.credentials import without_credentials


class TorchreproError(Exception):
    exit_code: int

    def __str__(self) -> str:
        """A message often quotes the input that it refuses."""
        return without_credentials(super().__str__())


class UsageError(TorchreproError):
    """The command line, a manifest or a script is wrong."""

    exit_code = 2


class UnavailableError(TorchreproError):
    """The network, the disk, the engine or the hardware failed us. Never stored as a result."""

    exit_code = 125


def as_internal_error(error: Exception) -> UnavailableError:
    if os.environ.get("TORCHREPRO_DEBUG"):
        raise error
    return UnavailableError(
        f"internal error: {error!r}. Please report it, with the output under TORCHREPRO_DEBUG=1."
    )


def suggest(wrong: str, valid: Iterable[str]) -> str:
    """A sentence naming the nearest valid value, or all of them when none is near."""
    choices = list(valid)
    begun = [choice for choice in choices if wrong and choice.startswith(wrong)]
    if nearest := begun or get_close_matches(wrong, choices, n=1, cutoff=0.5):
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(choices)}."
