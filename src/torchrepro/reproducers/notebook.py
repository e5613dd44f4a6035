"""A Jupyter notebook, as the script that running all its cells amounts to."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.reproducers.bundle import SOURCE_LIMIT, TOTAL_LIMIT, read_source
from torchrepro.reproducers.notebook_shell import cell_as_python, line_as_python
from torchrepro.reproducers.reproducer import Invocation, Reproducer
from torchrepro.reproducers.requirements import Requirements
from torchrepro.reproducers.script import runnable
from torchrepro.source.lines import open_after
from torchrepro.source.names import bound_names
from torchrepro.source.pasted import echoing
from torchrepro.source.syntax import parsed, tree_of
from torchrepro.text import decoded, one_line
from torchrepro.units import format_size

_MAGIC = re.compile(r"([ \t]*)(?:(\w+) *= *)?(?:%(?=[a-z])(\w+)|(!)(?!=)) *(.*)")
_TIMER_OPTIONS = re.compile(r"^(-[nrp] ?\d+ +|-[oqtc] +)*")
_DISPLAY_IMPORT = re.compile(r"^from IPython\.display import ([\w, ]+)$", re.MULTILINE)
_TIMERS = ("time", "timeit", "prun", "memit")
_ONLY_FOR_SHOW = (
    *("matplotlib", "load_ext", "reload_ext", "autoreload", "config", "pdb", "xmode", "pinfo"),
    *("tensorboard", "who", "whos", "pwd", "ls", "precision"),
)
_Shell = Callable[[str], str]  # from a line of it to Python
_CELL_MAGIC = re.compile(r"\s*%%(\w+) *(.*)\n?")
_ASKS_FOR_HELP = re.compile(r"([ \t]*)(?:\?\??%{0,2}[\w.*]+|%{0,2}[\w.*]+\?\??) *")


class Notebook:
    def accepts(self, path: Path) -> bool:
        if path.suffix != ".py":
            return path.suffix.lower() == ".ipynb"
        source = read_source(path)  # a cell that was pasted into a file
        return bool(re.search(rb"(?m)^(%%?|!)[a-z]", source)) and parsed(source) is None

    def load(self, path: Path, invocation: Invocation) -> Reproducer:
        cells = _code_cells(path)
        text, installed = _joined(cells, path, set())
        if "system(" in text:  # its shell lines may quote its variables
            text, installed = _joined(cells, path, bound_names(tree_of(text)))
        text = f"display = print\n\n{text}" if "display(" in text else text
        text = _DISPLAY_IMPORT.sub(lambda found: found[1].replace(",", " =") + " = print", text)
        if len(text) > SOURCE_LIMIT:
            raise UsageError(f"{path} has over {format_size(SOURCE_LIMIT)} of code. Cut it down.")
        script = runnable(path.with_suffix(".py"), text.encode(errors="replace"), invocation)
        return replace(script, installs=replace(installed, within=None))


def _joined(cells: list[str], path: Path, names: set[str]) -> tuple[str, Requirements]:
    installed, parts = Requirements(within=path.resolve().parent), []
    shell = partial(line_as_python, installed=installed, folder=path.parent, names=names)
    for number, cell in enumerate(cells, 1):
        try:
            parts.append(f"# Cell {number}\n{_as_python(cell, installed, path.parent, shell)}\n")
        except UsageError as error:
            raise UsageError(f"{path}, code cell {number}: {error}") from None
    return "\n".join(parts), installed


def _code_cells(path: Path) -> list[str]:
    if path.suffix == ".py":
        return [read_source(path).decode(errors="replace")]
    if path.stat().st_size > TOTAL_LIMIT:
        raise UsageError(f"{path} is over {format_size(TOTAL_LIMIT)}. Clear its outputs.")
    try:
        cells = json.loads(decoded(path.read_bytes(), path))["cells"]
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(
            f"{path} is not a notebook in format 4. Save it again from Jupyter; from GitHub, "
            "download the raw file."
        ) from None


def _as_python(cell: str, installed: Requirements, folder: Path, shell: _Shell) -> str:
    cell, set_up = cell.replace("\r\n", "\n"), ""
    while header := _CELL_MAGIC.match(cell):
        name, argument, cell = header[1], header[2], cell[header.end() :]
        if name == "writefile":
            *flags, file = argument.split() or [""]
            return f"open({file!r}, {'a' if flags else 'w'!r}).write({cell!r})"
        if name in ("bash", "sh"):
            return cell_as_python(cell, name, installed, folder)
        if name == "timeit":  # its own line is set-up code
            set_up += f"{_TIMER_OPTIONS.sub('', argument + ' ')}\n"
        elif name not in (*_TIMERS, "capture"):
            raise UsageError(f"%%{name} is not understood. Write that cell as plain Python.")
    if parsed(cell) is None:
        cell = "\n".join(_without_magics(_at_the_margin(cell), shell))
    return echoing(set_up + cell, every=False)


def _at_the_margin(cell: str) -> list[str]:
    """Jupyter takes the first line's indentation off every line."""
    lines = cell.split("\n")
    first = next(filter(str.strip, lines), "")
    return [line.removeprefix(first.removesuffix(first.lstrip())) for line in lines]


def _without_magics(lines: list[str], shell: _Shell) -> Iterator[str]:
    """Only a statement can be one: a line within a string or brackets stays as it is."""
    depth, quote, is_continued, rest = 0, "", False, iter(lines)
    for line in rest:
        if not (depth or quote or is_continued):
            while line.endswith("\\") and _MAGIC.fullmatch(line):
                line = f"{line[:-1]} {next(rest, '')}"
            line = _line(line, shell)
        depth, quote = open_after(line, depth, quote)
        is_continued = line.endswith("\\") and "#" not in line
        yield line


def _line(line: str, shell: _Shell) -> str:
    if asked := _ASKS_FOR_HELP.fullmatch(line):
        return f"{asked[1]}pass"
    magic = _MAGIC.fullmatch(line if not line.startswith("pip install") else f"!{line}")
    if not magic:
        return line
    indent, target, name, _, rest = magic.groups()
    if name in _TIMERS:
        code = re.sub(r"^(%time +)+", "", _TIMER_OPTIONS.sub("", rest))
        return f"{indent}{target} = {code}" if target else _line(indent + code, shell)
    if name in ("env", "set_env") and (setting := re.fullmatch(r"(\w+)(?: *= *| +)(.*)", rest)):
        code = f"__import__('os').environ[{setting[1]!r}] = {setting[2]!r}"
    elif name == "cd":
        code = f"__import__('os').chdir({rest!r})"
    elif name in (None, "pip") and not target:
        code = shell(f"pip {rest}" if name else rest)
    elif name in (*_ONLY_FOR_SHOW, "env"):
        code = "pass"
    else:
        raise UsageError(f"`{one_line(line)}` is not understood. Write it as plain Python.")
    return indent + code
