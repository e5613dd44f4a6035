"""Telling the options of `pip install` from its packages, as pip and uv themselves list them."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache

from torchrepro.errors import UnavailableError, UsageError
from torchrepro.processes import run_helper


def options_and_packages(arguments: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each option with its value, and each package as the value of the option ""."""
    words = [each for each in arguments if each][::-1]
    while words:
        word = words.pop()
        if not word.startswith("-"):
            yield "", word
        elif word.startswith("--"):
            option, has_value, value = word.partition("=")
            option = _spelled_out(option)
            if not has_value and words and _takes_a_value(option, words[-1]):
                value = words.pop()
            yield option, value
        else:  # as in -qU, and -rbase.txt
            for position, letter in enumerate(word[1:], 2):
                if _takes_a_value(f"-{letter}", "".join(words[-1:])):
                    attached = word[position:].removeprefix("=")
                    yield f"-{letter}", attached or (words.pop() if words else "")
                    break


def _spelled_out(option: str) -> str:
    """pip accepts any beginning that only one option has."""
    begun = [each for each in _known() if each.startswith(option)]
    return begun[0] if len(begun) == 1 else option


def _takes_a_value(option: str, following: str) -> bool:
    is_harmless = (
        option.startswith(("--no-", "--use-")) or not following or following.startswith("-")
    )
    if option not in _known() and not is_harmless:
        raise UsageError(
            f"pip has no option {option}, so {following!r} may be its value or a package. "
            "Remove the option."
        )
    return _known().get(option, False)


@cache
def _known() -> dict[str, bool]:
    """Whether each takes a value."""
    # pip lists --no-cache-dir as if it took one.
    return _of_uv() | {name: takes for name, takes in _of_pip().items() if name[:5] != "--no-"}


def _of_pip() -> dict[str, bool]:
    """Its completion has the aliases that its help omits. A short name follows its long one."""
    asking = {"PIP_AUTO_COMPLETE": "1", "COMP_WORDS": "pip install -", "COMP_CWORD": "2"}
    names = run_helper([sys.executable, "-P", "-m", "pip"], env=os.environ | asking).stdout.split()
    found, takes_a_value = {}, False
    for name in names:
        takes_a_value = name.endswith("=") if name.startswith("--") else takes_a_value
        found[name.removesuffix("=")] = takes_a_value
    if "-r" not in found:
        raise UnavailableError("pip does not list its options. Install the `pip` package again.")
    return found


def _of_uv() -> dict[str, bool]:
    from uv import find_uv_bin

    text = run_helper([find_uv_bin(), "pip", "install", "--help"]).stdout
    listed = re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)( <)?", text, re.MULTILINE)
    return {name: bool(value) for *names, value in listed for name in names if name}
