"""Which of the packages that a report names are installed. A stranger chose those words."""

import re
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchrepro.errors import UsageError
from torchrepro.issues.issue import FOLLOWS_TORCH
from torchrepro.reproducers.pip_options import options_and_packages
from torchrepro.reproducers.requirements import Requirements
from torchrepro.source.needs import PACKAGES

_MOST_PACKAGES = 20
_INSTALL = re.compile(r"\bpip3? +install +([^&;|`\n]+)")
# torch and its neighbours import these where they find them, so a script need not.
_WELL_KNOWN = {*PACKAGES.values(), "numpy", "opt-einsum", "protobuf", "setuptools"}
_IN_EVERY_STACK = {"torch", "numpy", "apex", "triton", "functorch", "labtools", ""}
_FORMS = ("{}", "py{}", "py-{}", "python-{}", "{}py", "{}python", "{}-python")  # as in pyzmq


@dataclass
class Packages:
    taken: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)  # by the reason

    def leave_out(self, word: str, why: str) -> None:
        self.left_out.setdefault(why, []).append(word)


def packages_for(
    commands: Sequence[str],
    comments: Sequence[str],
    imports: Collection[str],
    listed: Mapping[str, str],
) -> Packages:
    """`listed` has the versions that the report's environment shows."""
    result, wanted = Packages(), Requirements()
    # By each module that is not well known, the names that its package would have.
    unknown = {*imports} - sys.stdlib_module_names - _IN_EVERY_STACK - PACKAGES.keys()
    spellings = [{form.format(canonicalize_name(each)) for form in _FORMS} for each in unknown]
    used = _WELL_KNOWN.union(*spellings)
    for word in dict.fromkeys([*_installed_by(commands, result), *_told_of(comments, used)]):
        try:
            if "@" in word:
                raise UsageError
            wanted.add(word)
        except UsageError:
            result.leave_out(word, "only an index's wheels are")
    named = {_name(each): each for each in wanted.packages}
    lacks_one = any(each.isdisjoint(named) and each.isdisjoint(listed) for each in spellings)
    found = {}
    for name, text in named.items():
        # The name of a package need not be its module's, as with scikit-image.
        if name in used or (lacks_one and not text.isalpha()):
            found[name] = text
        else:
            result.leave_out(text, "the script does not import it")
    for name in sorted(canonicalize_name(PACKAGES.get(top, top)) for top in imports):
        if name in listed and found.get(name, name) == name and name not in ("numpy", "apex"):
            found |= _as_listed(name, listed[name].partition("+")[0])
    texts = [text for name, text in found.items() if not FOLLOWS_TORCH.fullmatch(name)]
    result.taken = texts[:_MOST_PACKAGES]
    for text in texts[_MOST_PACKAGES:]:
        result.leave_out(text, f"a report may have {_MOST_PACKAGES} packages")
    return result


def _installed_by(commands: Sequence[str], result: Packages) -> Iterator[str]:
    for found in (found for each in dict.fromkeys(commands) for found in _INSTALL.finditer(each)):
        try:
            yield from _packages_in(found[1])
        except (ValueError, UsageError):
            result.leave_out(found[1], "pip would not understand it")


def _told_of(comments: Sequence[str], used: Collection[str]) -> Iterator[str]:
    """In a comment a sentence may go on after the command, so the first plain word ends it."""
    for found in (found for each in dict.fromkeys(comments) for found in _INSTALL.finditer(each)):
        with suppress(ValueError, UsageError):
            for word in _packages_in(found[1].replace("'s ", " ").replace("n't ", " ")):
                name = canonicalize_name(bare := word.rstrip(".,:)!"))
                if bare.isalpha() and name not in used and name != "torch":
                    break
                yield bare


def _packages_in(arguments: str) -> list[str]:
    words = shlex.split(arguments, comments=True)
    return [value for option, value in options_and_packages(words) if not option]


def _as_listed(name: str, version: str) -> dict[str, str]:
    own = Requirements()
    with suppress(UsageError):
        own.add(f"{name}=={version}" if re.fullmatch(r"[\d.]+(\.post\d+)?", version) else name)
    return dict.fromkeys([name], own.packages[0]) if own.packages else {}


def _name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)
