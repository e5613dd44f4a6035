"""A notebook's shell command. Its packages come as wheels from outside, and the rest runs."""

import builtins
import re
import shlex
from collections.abc import Sequence, Set
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.reproducers.requirements import Requirements
from torchrepro.source.names import used_names
from torchrepro.source.syntax import tree_of
from torchrepro.text import one_line

# One command of a line, and the operator after it. The & of 2>&1 and of &> is no operator.
_PART = re.compile(
    r"""((?:"(?:\\.|[^"\\])*+"|'[^']*+'|\\.|[<>]&|&>|(?<!\S)#.*|[^&|;])*+)(&&|\|\||\|&|[&|;]|$)"""
)
_PIP = re.compile(
    r"(?:(?:sudo|time|env|\w+=\S*) +)*(?:(?:\S*python[\d.]*|\{sys\.executable\}) -m |uv )?"
    r"(?:\S*/)?pip[\d.]*(?: +(.*))?",
)
_MENTIONS_PIP = re.compile(r"\bpip[\d.]* +(?:-\S+ +){0,5}(?:un)?install\b")
_PIP_LOOKS_AROUND = ("list", "show", "freeze", "check", "config", "cache", "debug", "index", "")
_LOOKS_AROUND = re.compile(
    r"(nvidia-smi|ls|pwd|echo|cat|which|free|df|uname|lscpu|true|yes|grep|head|tail|wc"
    r"|python3? -m torch\.utils\.collect_env|(python3?|nvcc) (-V|--version))"
    r"(?![\w.-])[^>`(]*|(#.*)?"
)
_QUOTED_OR_REDIRECTION = re.compile(r"""("[^"]*"|'[^']*')| [12&]?>>?(?:&[12]| *\S+)""")
_VARIABLE = re.compile(r"'[^'{]*'|(?<![${])\{([^{}]+)\}|(?<!\$)\$(\w+)")


def line_as_python(line: str, installed: Requirements, folder: Path, names: Set[str]) -> str:
    """Jupyter puts the values of the notebook's `names` in the place of {name} and $name."""
    if not (command := _without_pip([line], installed, folder)):
        return "pass"
    parts, taken = [], 0
    for found in _VARIABLE.finditer(command):
        used = used_names(tree_of(expression := (found[1] or found[2] or "").strip()))
        if used & names and used <= names | {*dir(builtins)}:
            parts += [repr(command[taken : found.start()]), f"str({expression})"]
            taken = found.end()
    return f"__import__('os').system({' + '.join([*parts, repr(command[taken:])])})"


def cell_as_python(cell: str, shell: str, installed: Requirements, folder: Path) -> str:
    """One shell runs all of it, so that a line's `export` or `cd` holds for the next."""
    script = _without_pip(cell.replace("\\\n", " ").split("\n"), installed, folder)
    return f"__import__('subprocess').call([{shell!r}, '-c', {script!r}])" if script else "pass"


def _without_pip(lines: Sequence[str], installed: Requirements, folder: Path) -> str:
    """Each part is carried out or refused, and pip's count as having succeeded.

    Empty when all that is left only shows things.
    """
    kept, is_idle, skips = "", True, False
    for line in lines:
        for text, operator in _PART.findall(line):
            command = text.strip()
            if pip := _PIP.fullmatch(_QUOTED_OR_REDIRECTION.sub(r"\1", command)):
                if not skips:
                    _carry_out(_words(pip[1] or ""), installed, folder)
                command, text = "true", " true "
            elif _MENTIONS_PIP.search(command) and not _LOOKS_AROUND.fullmatch(command):
                raise UsageError(
                    f"`{one_line(command)}` hides a pip command. Give that a line of its own."
                )
            elif command.startswith("cd "):
                folder /= command[3:].strip(" '\"")
            skips = operator == "||" and command == "true"
            is_idle = is_idle and bool(_LOOKS_AROUND.fullmatch(command))
            kept += text + operator
        kept += "\n"
    return "" if is_idle else kept.strip()


def _carry_out(words: list[str], installed: Requirements, folder: Path) -> None:
    verb = next((word for word in words if word.isalpha()), "")
    arguments = [word for word in words if word != verb]
    if verb == "install":
        installed.add_arguments(arguments, folder)
    elif verb == "uninstall":
        installed.remove([word for word in arguments if not word.startswith("-")])
    elif verb not in _PIP_LOOKS_AROUND:
        raise UsageError(f"`pip {verb}` needs the network, which a probe has not. Remove it.")


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments, comments=True)
    except ValueError as error:
        raise UsageError(
            f"`pip {one_line(arguments)}` cannot be read ({error}). Correct it."
        ) from None
