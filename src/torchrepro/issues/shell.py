"""What a report's shell commands say about its script. They are read, and never run."""

import re
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchrepro.errors import UsageError
from torchrepro.issues.issue import FOLLOWS_TORCH
from torchrepro.reproducers.requirements import Requirements
from torchrepro.source.commands import quoted_command
from torchrepro.source.needs import PACKAGES

_MOST_PACKAGES = 20
_INSTALL = re.compile(r"\bpip3? +install +([^&;|`\n]+)")
_TAKES_A_VALUE = re.compile(r"-[recift]|--(\S*(url|links|host|binary)|requirement|editable|target)")
_STARTS = re.compile(
    r"(?:[A-Z][A-Z0-9_]*=\S+ +)*(?:torchrun|python[\d.]*) [^`\n]*?\S+\.py\b[^`\n]*"
)
_EXPORT = re.compile(r"export +([A-Z][A-Z0-9_]*=[\w.,:+=\"'-]+) *$")
_ABOUT_ITS_MACHINE = re.compile(r"(\w*PATH|HOME|MASTER_\w+|\w*_IFNAME|LD_\w+|CC|CXX|\w+_DIR)=")


def launch_comment(commands: Sequence[str], name: str) -> str:
    """The command that starts the script, in the form that a script's own comment would have."""
    starts = [found[0] for each in commands for found in _STARTS.finditer(each[:1000])]
    starts = [re.sub(r"\S+\.py\b", name, each, count=1) for each in starts if "_env.py" not in each]
    exported = [found[1] for each in commands if (found := _EXPORT.match(each))]
    launchers = [each for each in starts if re.search(r"torchrun|torch\.distributed", each)]
    # Of several plain commands, one tends to show the case that works.
    start = launchers[0] if launchers else starts[0] if len({*starts}) == 1 else f"python {name}"
    meant = quoted_command(name, " ".join([*exported, re.split(r" +\d?[|>;&]", start)[0]]), "")
    words = [each for each in meant.variables if not _ABOUT_ITS_MACHINE.match(each)]
    if launch := meant.launch:
        program = "python -m torch.distributed.launch" if launch.by_argument else "torchrun"
        words += [program, f"--nproc_per_node={launch.processes or 'gpu'}"]
    elif words or meant.arguments:
        words.append("python")
    return f"# {' '.join(words)} {shlex.join([name, *meant.arguments])}\n" if words else ""


def packages_for(
    commands: Sequence[str], imports: Collection[str], listed: dict[str, str]
) -> tuple[list[str], list[str]]:
    """Those that pip was told to install or that the script imports, and what was not taken.

    `listed` has the versions that the report's environment shows.
    """
    wanted, refused = Requirements(), []
    for word in (word for each in commands for word in _installed_by(each)):
        try:
            if Requirement(word).url:
                raise InvalidRequirement
            wanted.add(word)
        except (InvalidRequirement, UsageError):
            refused.append(word)
    found = {canonicalize_name(Requirement(each).name): each for each in wanted.packages}
    for module in sorted(imports):
        name = canonicalize_name(PACKAGES.get(module, module))
        if name in listed and found.get(name, name) == name and name not in ("numpy", "apex"):
            is_released = re.fullmatch(r"[\d.]+(\.post\d+)?", version := listed[name].split("+")[0])
            with suppress(UsageError):
                own = Requirements()
                own.add(f"{name}=={version}" if is_released else name)
                found |= dict.fromkeys([name], *own.packages) if own.packages else {}
    packages = [text for name, text in found.items() if not FOLLOWS_TORCH.fullmatch(name)]
    return packages[:_MOST_PACKAGES], [*refused, *packages[_MOST_PACKAGES:]]


def _installed_by(command: str) -> list[str]:
    """Without options, and without their values, which may name files."""
    words: list[str] = []
    for found in _INSTALL.finditer(command[:2000]):
        with suppress(ValueError):
            words += shlex.split(found[1], comments=True)
    before = ["", *words]
    return [
        word
        for option, word in zip(before, words, strict=False)
        if not word.startswith("-") and not _TAKES_A_VALUE.fullmatch(option)
    ]
