"""Which of the packages that a report names are installed. A stranger chose those words."""

import re
import shlex
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

from packaging.utils import canonicalize_name

from torchrepro.errors import UsageError
from torchrepro.issues.issue import FOLLOWS_TORCH
from torchrepro.reproducers.pip_options import options_and_packages
from torchrepro.reproducers.requirements import Requirements, package_name
from torchrepro.source.needs import PACKAGES

_MOST_PACKAGES = 20
_INSTALL = re.compile(r"\bpip3?(?: +-[\w-]+){0,5} +install +([^&;|`\n]+)")
# torch imports these where it finds them, so a script need not.
_USED_BY_TORCH = {
    *("dill", "einops", "expecttest", "networkx", "numpy", "onnx", "onnxruntime", "onnxscript"),
    *("opt-einsum", "protobuf", "setuptools", "sympy", "tabulate", "tensorboard", "torch"),
    "typing-extensions",
}
_IN_EVERY_STACK = {"torch", "numpy", "apex", "triton", "functorch", "labtools", ""}
_PROSE = re.compile(
    r"(?i)and|or|then|before|after|first|to|if|for|with|when|in|on|is|it|the|this|you|but|so|also"
)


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
    others = {*imports} - sys.stdlib_module_names - _IN_EVERY_STACK
    unknown = [re.sub(r"[\W_]", "", each.lower()) for each in others - PACKAGES.keys() if each[2:]]
    # A library may use a well-known package for the script, as transformers does accelerate.
    known = _USED_BY_TORCH.union(PACKAGES.values() if others else ())

    def is_used(name: str) -> bool:
        return name in known or any(_may_supply(name, module) for module in unknown)

    for word in dict.fromkeys([*_installed_by(commands, result), *_told_of(comments, is_used)]):
        try:
            if "@" in word:
                raise UsageError
            wanted.add(word)
        except UsageError:
            result.leave_out(word, "only an index's wheels are")
    named = {package_name(each): each for each in wanted.packages}
    found = {}
    for name, text in named.items():
        if is_used(name):
            found[name] = text
        elif not FOLLOWS_TORCH.fullmatch(name):
            result.leave_out(text, "no import is like its name, and --with does not name it")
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


def _told_of(comments: Sequence[str], is_used: Callable[[str], bool]) -> Iterator[str]:
    """In a comment a sentence may go on after the command, so the first plain word ends it."""
    for found in (found for each in dict.fromkeys(comments) for found in _INSTALL.finditer(each)):
        with suppress(ValueError, UsageError):
            for word in _packages_in(found[1].replace("'s ", " ").replace("n't ", " ")):
                name = canonicalize_name(bare := word.rstrip(".,:)!"))
                if bare.isalpha() and not is_used(name) and name not in PACKAGES.values():
                    break
                yield bare


def _packages_in(arguments: str) -> list[str]:
    words = shlex.split(arguments, comments=True)
    words = [*takewhile(lambda word: not _PROSE.fullmatch(word), words)]
    return [value for option, value in options_and_packages(words) if not option]


def _may_supply(package: str, module: str) -> bool:
    """As pyzmq does zmq, and scikit-image does skimage."""
    name = package.replace("-", "")
    letters = iter(name)
    return module in name or (name[0] == module[:1] and all(each in letters for each in module))


def _as_listed(name: str, version: str) -> dict[str, str]:
    own = Requirements()
    with suppress(UsageError):
        own.add(f"{name}=={version}" if re.fullmatch(r"[\d.]+(\.post\d+)?", version) else name)
    return dict.fromkeys([name], own.packages[0]) if own.packages else {}
