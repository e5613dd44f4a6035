"""A Jupyter notebook, as the script that running all its cells amounts to."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.reproducers.bundle import SOURCE_LIMIT, TOTAL_LIMIT, read_source
from torchrepro.reproducers.reproducer import Invocation, Reproducer
from torchrepro.reproducers.requirements import Requirements
from torchrepro.reproducers.script import runnable
from torchrepro.source.pasted import echoing
from torchrepro.source.syntax import parsed
from torchrepro.text import decoded
from torchrepro.units import format_size

_MAGIC = re.compile(r"([ \t]*)(?:(\w+) *= *)?(?:%(?=[a-z])(\w+)|(!)(?!=)) *(.*)")
_TIMER_OPTIONS = re.compile(r"^(-[nrp] ?\d+ +|-[oqtc] +)*")
_DISPLAY_IMPORT = re.compile(r"^from IPython\.display import ([\w, ]+)$", re.MULTILINE)
_TIMERS = ("time", "timeit", "prun", "memit")
_ONLY_FOR_SHOW = (
    *("matplotlib", "load_ext", "reload_ext", "autoreload", "config", "pdb", "xmode", "pinfo"),
    *("tensorboard", "who", "whos", "pwd", "ls", "precision"),
)
_LOOKS_AROUND = re.compile(
    r"(nvidia-smi|nvcc|ls|pwd|echo|cat|which|free|df|uname|lscpu|python3? (-V|--version)"
    r"|python3? -m torch\.utils\.collect_env)\b"
)
_PIP = re.compile(r"(?:(?:\S*python[\d.]*|\{sys\.executable\}) -m |uv )?pip3? +(\w+) *(.*)")


class Notebook:
    def accepts(self, path: Path) -> bool:
        if path.suffix != ".py":
            return path.suffix.lower() == ".ipynb"
        source = read_source(path)  # a cell that was pasted into a file
        return bool(re.search(rb"(?m)^(%%?|!)[a-z]", source)) and parsed(source) is None

    def load(self, path: Path, invocation: Invocation) -> Reproducer:
        installed, cells = Requirements(within=path.resolve().parent), []
        for number, source in enumerate(_code_cells(path), 1):
            try:
                cells.append(f"# Cell {number}\n{_as_python(source, installed, path.parent)}\n")
            except UsageError as error:
                raise UsageError(f"{path}, code cell {number}: {error}") from None
        text = "\n".join(cells)
        text = f"display = print\n\n{text}" if "display(" in text else text
        text = _DISPLAY_IMPORT.sub(lambda found: found[1].replace(",", " =") + " = print", text)
        if len(text) > SOURCE_LIMIT:
            raise UsageError(f"{path} has over {format_size(SOURCE_LIMIT)} of code. Cut it down.")
        script = runnable(path.with_suffix(".py"), text.encode(errors="replace"), invocation)
        return replace(script, installs=replace(installed, within=None))


def _code_cells(path: Path) -> list[str]:
    if path.suffix == ".py":
        return [read_source(path).decode(errors="replace")]
    if path.stat().st_size > TOTAL_LIMIT:
        raise UsageError(f"{path} is over {format_size(TOTAL_LIMIT)}. Clear its outputs.")
    try:
        cells = json.loads(decoded(path.read_bytes()))["cells"]
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(
            f"{path} is not a notebook in format 4. Save it again from Jupyter; from GitHub, "
            "download the raw file."
        ) from None


def _as_python(cell: str, installed: Requirements, folder: Path) -> str:
    if header := re.match(r"\s*%%(\w+) *(.*)\n?", cell):
        name, argument, cell = header[1], header[2], cell[header.end() :]
        if name == "writefile":
            *flags, file = argument.split() or [""]
            return f"open({file!r}, {'a' if flags else 'w'!r}).write({cell!r})"
        if name in ("bash", "sh"):
            return "\n".join(_shell(line, installed, folder) for line in cell.split("\n") if line)
        if name == "timeit":  # its own line is set-up code
            cell = f"{_TIMER_OPTIONS.sub('', argument + ' ')}\n{cell}"
        elif name not in (*_TIMERS, "capture"):
            raise UsageError(f"%%{name} is not understood. Write that cell as plain Python.")
    if parsed(cell) is None:
        joined = re.sub(r"(?m)^([ \t]*[!%](?:.*\\\n)+)", lambda m: m[0].replace("\\\n", " "), cell)
        cell = "\n".join(_line(line, installed, folder) for line in joined.split("\n"))
    return echoing(cell, every=False)


def _line(line: str, installed: Requirements, folder: Path) -> str:
    magic = _MAGIC.fullmatch(line if not line.startswith("pip install") else f"!{line}")
    if not magic:
        return line
    indent, target, name, _, rest = magic.groups()
    if name in _TIMERS:
        code = _TIMER_OPTIONS.sub("", rest)
        return f"{indent}{target} = {code}" if target else indent + code
    if name in ("env", "set_env") and (setting := re.fullmatch(r"(\w+)(?: *= *| +)(.*)", rest)):
        code = f"__import__('os').environ[{setting[1]!r}] = {setting[2]!r}"
    elif name == "cd":
        code = f"__import__('os').chdir({rest!r})"
    elif name in (None, "pip") and not target:
        code = _shell(f"pip {rest}" if name else rest, installed, folder)
    elif name in (*_ONLY_FOR_SHOW, "env"):
        code = "pass"
    else:
        raise UsageError(f"`{line.strip()}` is not understood. Write it as plain Python.")
    return indent + code


def _shell(command: str, installed: Requirements, folder: Path) -> str:
    """Packages come as wheels from outside. Other commands run in the probe, as all else does."""
    if pip := _PIP.match(command := command.strip()):
        for part in re.split(r"&&|;(?= *pip)", command) if pip[1] == "install" else ():
            if (each := _PIP.match(part.strip())) and each[1] == "install":
                installed.add_arguments(_words(each[2]), folder)
        return "pass"
    if _LOOKS_AROUND.match(command) and not re.search("[>;&]", command):
        return "pass"
    return f"__import__('os').system({command!r})"


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(re.split(r" +(?:[12&]?>[ &/]|\|)", arguments)[0], comments=True)
    except ValueError as error:
        raise UsageError(
            f"`pip install {arguments}` cannot be read ({error}). Correct it."
        ) from None
