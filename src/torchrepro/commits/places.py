"""Where PyTorch's history is to be had, by --history or TORCHREPRO_HISTORY."""

import os
import re
from pathlib import Path

from torchrepro.commits.repository import Repository
from torchrepro.errors import UnavailableError, UsageError

PYTORCH = "https://github.com/pytorch/pytorch"
NONE = "none"
_VARIABLE = "TORCHREPRO_HISTORY"
_ADDRESS = re.compile(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")


def history_place(given: str | None) -> Path | str | None:
    """The top of a checkout, an address, or None for no history."""
    origin, text = (
        ("--history", given)
        if given is not None
        else (_VARIABLE, os.environ.get(_VARIABLE) or PYTORCH)
    )
    if text.strip().lower() == NONE:
        return None
    if _ADDRESS.match(text.strip()):
        return text.strip()
    advice = f"Give a checkout of PyTorch, a repository's URL, or {NONE}."
    folder = Path(os.path.expanduser(text)).resolve()  # noqa: PTH111
    if not text or not folder.is_dir():
        raise UsageError(f"{origin} is {text!r}, which is no folder and no URL. {advice}")
    try:
        way_up = Repository(folder).git("rev-parse", "--show-cdup").strip()
    except UnavailableError as error:
        raise UsageError(f"{origin} {text} cannot be read; {error} {advice}") from None
    return (folder / way_up).resolve()
