"""A script with the files beside it that it uses. Only these are shown to a probe."""

import ast
import codecs
import hashlib
import io
import os
import re
import tokenize
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath
from warnings import catch_warnings

from torchrepro.errors import UsageError
from torchrepro.evidence.records import ScriptInfo
from torchrepro.files import digest
from torchrepro.resources import INSIDE
from torchrepro.units import format_size

SOURCE_LIMIT = 1_000_000
TOTAL_LIMIT = 64_000_000
_LONGEST_NAME = 200
_LABTOOLS = INSIDE / "labtools.py"


@dataclass(frozen=True)
class Script:
    name: str
    args: tuple[str, ...]
    files: Mapping[str, bytes]  # by path relative to the script's folder
    imports: frozenset[str]  # top-level modules that it takes from the stack

    @cached_property
    def info(self) -> ScriptInfo:
        contents = {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()}
        return ScriptInfo(name=self.name, args=self.args, digest=digest(contents))

    @property
    def text(self) -> str:
        return self.files[self.name].decode(errors="replace")

    def copy_to(self, folder: Path) -> None:
        for name, data in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)


def load_script(
    path: Path,
    args: Sequence[str] = (),
    *,
    provided: Collection[str] = (),
    cwd: Path | None = None,
    edit: Callable[[str], str] | None = None,
) -> Script:
    """`provided` modules come from the stack even if they lie beside the script.

    With a `cwd`, arguments that name files there bring those files along.
    """
    if not path.is_file():
        raise UsageError(f"There is no script {path}. Check the path.")
    if path.suffix == ".ipynb":
        raise UsageError(f"{path} is a notebook. Export it: jupyter nbconvert --to script")
    folder = path.resolve().parent
    files = _Files(path)
    main = path.resolve().name
    files.add(main, path)
    if edit:
        text = files[main].decode(errors="surrogateescape")
        files[main] = edit(text).encode(errors="surrogateescape")
    modules_beside = {name.removesuffix(".py") for name in _entries(folder)}
    imports, waiting = set(), [main]
    while waiting:
        modules, literals = _references(files[waiting.pop()])
        imports |= modules
        named = _named_in(folder, literals)
        # os.path.join("data", "a.txt") names a file in two strings.
        named += [file for each in named if each.is_dir() for file in _named_in(each, literals)]
        dotted = {text.partition(".")[0] for text in literals if re.fullmatch(r"[\w.]+", text)}
        local = ((modules | dotted) & modules_beside) - {"torch", "", *provided}
        for file in sorted({*named, *(f for name in local for f in _module_files(folder, name))}):
            name = file.relative_to(folder).as_posix()
            if name not in files and file.is_file() and file.resolve().is_relative_to(folder):
                files.add(name, file)
                waiting += [name] if name.endswith(".py") else []
    if "labtools" in imports and _LABTOOLS.name not in files:
        files.add(_LABTOOLS.name, _LABTOOLS)
    passed = tuple(_bring_along(arg, cwd, files) if cwd else arg for arg in args)
    beside = {name.partition("/")[0].removesuffix(".py") for name in files}
    return Script(main, passed, dict(files), frozenset(imports - beside))


class _Files(dict[str, bytes]):
    def __init__(self, script: Path) -> None:
        self.script = script
        self.size = 0

    def add(self, name: str, path: Path) -> None:
        is_source = name.endswith(".py") or path == self.script
        self.size += (size := path.stat().st_size)
        if (is_source and size > SOURCE_LIMIT) or self.size > TOTAL_LIMIT:
            raise UsageError(
                f"{path} is too large: a Python file may have {format_size(SOURCE_LIMIT)}, and a "
                f"script with all its files {format_size(TOTAL_LIMIT)}. Generate the data instead."
            )
        try:
            data = path.read_bytes()
        except OSError as error:
            raise UsageError(f"{path} cannot be read ({error.strerror}). Check it.") from None
        self[name] = _plain_source(data, path) if is_source else data


def _plain_source(data: bytes, path: Path) -> bytes:
    """As Python wants it, however an editor saved it, so that equal scripts share evidence."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", errors="replace").encode()
    if b"\0" in data:
        raise UsageError(f"{path} is not a Python script. Give a text file.")
    data = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        data.decode(tokenize.detect_encoding(io.BytesIO(data).readline)[0])
    except (SyntaxError, UnicodeDecodeError):
        return data.decode("cp1252", errors="replace").encode()
    return data


@lru_cache(maxsize=256)
def _references(source: bytes) -> tuple[set[str], set[str]]:
    """The top-level modules that a file imports, and its short string literals."""
    try:
        with catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, RecursionError, MemoryError):  # the stack's Python may be newer than ours
        text = source.decode(errors="replace")
        return set(re.findall(r"^[ \t]*(?:from|import) +(\w+)", text, re.MULTILINE)), set()
    modules, literals = set(), set()
    for node in nodes:
        if isinstance(node, ast.Import):
            modules |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.add(node.module.partition(".")[0])
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            literals.add(node.value)
    return modules, {
        text for text in literals if 0 < len(text.encode(errors="replace")) < _LONGEST_NAME
    }


def _entries(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))  # noqa: PTH208 - far quicker than making paths
    except OSError as error:
        raise UsageError(f"{folder} cannot be listed ({error.strerror}). Check it.") from None


def _named_in(folder: Path, literals: set[str]) -> list[Path]:
    entries = {*_entries(folder), "."}
    present = (text for text in literals if text.partition("/")[0] in entries)
    return [folder / text for text in present if _is_plain_relative(text)]


def _module_files(folder: Path, name: str) -> Iterator[Path]:
    yield folder / f"{name}.py"
    if (folder / name).is_dir() and not (folder / name / "pyvenv.cfg").exists():
        yield from (folder / name).rglob("*.py")


def _is_plain_relative(text: str) -> bool:
    """Not absolute, not hidden and not upwards: a stranger's script chooses these names."""
    path = PurePosixPath(text)
    hidden = any(part.startswith(".") for part in path.parts)
    return text.isprintable() and not path.is_absolute() and not hidden


def _bring_along(arg: str, cwd: Path, files: _Files) -> str:
    option, equals, value = arg.partition("=") if arg.startswith("-") else ("", "", arg)
    with suppress(OSError):
        if value and (cwd / value).is_file():
            name = value if _is_plain_relative(value) else f"inputs/{Path(value).name}"
            if name in files and (cwd / value).resolve() != files.script.resolve().parent / name:
                name = f"inputs/{len(files)}/{Path(value).name}"
            files.add(name, cwd / value)
            return option + equals + name
    return arg
