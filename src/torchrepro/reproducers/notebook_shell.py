"""A notebook's shell command. Its packages come as wheels from outside, and the rest runs."""

import re
import shlex
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.reproducers.requirements import Requirements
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
    r"(nvidia-smi|nvcc|ls|pwd|echo|cat|which|free|df|uname|lscpu|python3? (-V|--version)|true|yes"
    r"|python3? -m torch\.utils\.collect_env|grep|head|tail|wc)(?![\w.-])[^>`(]*|(#.*)?"
)
_REDIRECTION = re.compile(r" [12&]?>>?(?:&[12]| *\S+)")


def shell_as_python(line: str, installed: Requirements, folder: Path) -> str:
    """Each part is carried out or refused. One that pip would do counts as having succeeded."""
    kept, is_idle, skips = "", True, False
    for text, operator in _PART.findall(line.strip()):
        command = text.strip()
        if pip := _PIP.fullmatch(_REDIRECTION.sub("", command)):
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
    return "pass" if is_idle else f"__import__('os').system({kept.strip()!r})"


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
