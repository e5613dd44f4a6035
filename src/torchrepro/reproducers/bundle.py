"""The files beside a script that it uses. Only these are copied into a probe."""

import glob
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath

from torchrepro.errors import UsageError
from torchrepro.reproducers.project import files_below, would_replace
from torchrepro.resources import INSIDE
from torchrepro.source.references import References, references
from torchrepro.source.syntax import parsed
from torchrepro.text import decoded
from torchrepro.units import format_size

SOURCE_LIMIT = 1_000_000
TOTAL_LIMIT = 64_000_000
_MOST_FILES = 20_000
_MOST_PARTS = 4
_LABTOOLS = INSIDE / "labtools.py"
_OWN_ENCODING = re.compile(rb"(?:.*\n)??[ \t]*#.*coding[:=][ \t]*(?![Uu][Tt][Ff]|[Aa][Ss][Cc])\w")


def read_source(path: Path) -> bytes:
    if path.stat().st_size > SOURCE_LIMIT:
        raise UsageError(
            f"{path} is too large: a Python file may have {format_size(SOURCE_LIMIT)}. "
            "Move its data to a file, and give that with --include or --mount."
        )
    return as_source(_read(path), path)


def as_source(data: bytes, name: object) -> bytes:
    """As Python wants it, however an editor saved it, so that equal scripts share evidence."""
    if _OWN_ENCODING.match(data):  # the stack's Python decodes such a file as it declares
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data.isascii() and parsed(data):  # so any byte that is not UTF-8 stands in a comment
        data = data.decode(errors="replace").encode()
    text = decoded(data, name)
    if "\0" in text:
        raise UsageError(f"{name} is not a Python script. Give a text file.")
    return text.encode()


class Bundle:
    def __init__(
        self,
        folder: Path,
        name: str,
        source: bytes,
        provided: Collection[str],
        project: Path,
        *,
        keeps_src: bool = False,
    ) -> None:
        """Packages at the top of the `project`, or in its src, come as if they lay in `folder`.

        With `keeps_src`, those in the src of `folder` itself stay there.
        """
        self._src = folder / "src" if keeps_src else None
        self.unnamed: set[str] = set()
        self.folder, self.name, self.provided = folder, name, {"torch", "", *provided}
        self.files = {name: source}
        self.from_the_project: list[str] = []
        self._project = [
            each for each in (self._src, project, project / "src") if each and each != folder
        ]
        self._roots = {name: folder}  # what each file's name is relative to
        self._dotted: set[str] = set()
        self._size = len(source)
        self._gather(name)

    @property
    def modules(self) -> set[str]:
        """The top-level ones that are imported."""
        return {module.partition(".")[0] for module in self._dotted} - {""}

    @property
    def imports(self) -> frozenset[str]:
        beside = {part.removesuffix(".py") for name in self.files for part in name.split("/")[:1]}
        beside |= {PurePosixPath(name).stem for name in self.files if _is_beside(name, self.name)}
        return frozenset(self.modules - beside - {*self.from_the_project})

    @property
    def from_the_stack(self) -> list[str]:
        wanted = self.imports - (self.provided - {"torch"})
        return sorted(module for module in self._dotted if module.partition(".")[0] in wanted)

    @property
    def own_sources(self) -> list[bytes]:
        names = [name for name in self.files if name.endswith(".py") and name != _LABTOOLS.name]
        return [self.files[name] for name in dict.fromkeys([self.name, *names])]

    def include(self, given: Path, cwd: Path) -> None:
        """A file, a folder or a pattern, at the path by which the script would find it."""
        base = next((each for each in (cwd, self.folder) if _matches(each, given)), None)
        if base is None:
            raise UsageError(f"--include {given} names no file. Check the path.")
        for path in (Path(os.path.normpath(each)) for each in _matches(base, given)):
            root = next((each for each in (self.folder, cwd) if path.is_relative_to(each)), None)
            if root is None:
                raise UsageError(f"{given} lies outside the script's folder. Use --mount for it.")
            below = sorted(file for file in path.rglob("*") if _may_be_copied(file, path))
            for file in below if path.is_dir() else [path]:
                if not self._add(file.relative_to(root).as_posix(), file, root):
                    raise UsageError(_too_large(file))

    def bring_along(self, arg: str, cwd: Path) -> str:
        """An argument gets the file or folder that it names, and its path in the probe."""
        option, equals, value = arg.partition("=") if arg.startswith("-") else ("", "", arg)
        with suppress(OSError):
            if value and (cwd / value).is_file():
                name = value if is_plain_relative(value) else f"inputs/{Path(value).name}"
                if name in self.files and (cwd / value).resolve() != self.folder / name:
                    name = f"inputs/{len(self.files)}/{Path(value).name}"
                if not self._add(name, cwd / value):
                    raise UsageError(_too_large(cwd / value))
                return option + equals + name
            folder = Path(os.path.normpath(cwd / value))
            if cwd in folder.parents and is_plain_relative(name := str(folder.relative_to(cwd))):
                self._take_whole(folder, cwd)
                return (
                    option + equals + name if Path(value).is_absolute() and folder.is_dir() else arg
                )
        return arg

    def fill_up(self, names: Iterable[str]) -> int:
        """Adds files that no code leads to, the smallest first. Returns how many found no room."""
        wanted = [e for e in names if e not in self.files and not would_replace(e, self.provided)]
        wanted.sort(key=lambda name: (not name.endswith(".py"), name.count("/")))
        near = [
            name for name in wanted[:_MOST_FILES] if _may_be_copied(self.folder / name, self.folder)
        ]
        sizes = {name: (self.folder / name).stat().st_size for name in near}
        for name in sorted(sizes, key=sizes.__getitem__):
            if self._size + sizes[name] > TOTAL_LIMIT:
                break
            with suppress(UsageError):  # if the run asks for it, that is said
                self.files[name] = _read(self.folder / name)
                self._size += sizes[name]
                self.unnamed.add(name)
        return len(sizes.keys() - self.unnamed) + len(wanted[_MOST_FILES:])

    def take_named_in_parts(self, words: Iterable[str]) -> None:
        """As data/NAME/train.bin is, when NAME comes from an argument or from another file."""
        used = [*map(references, self.own_sources)]
        strings = {*words}.union(*(e.strings - e.outputs for e in used))
        folders = [self.folder]
        for _ in range(_MOST_PARTS):
            named = [each for folder in folders for each in _named_in(folder, strings)]
            for file in named if self.folder not in folders else ():
                if _may_be_copied(file, self.folder) and file.suffix != ".py":
                    self._add(file.relative_to(self.folder).as_posix(), file)
            folders = [each for each in named if each.is_dir() and each not in folders]

    def _take_whole(self, folder: Path, root: Path) -> None:
        """If it fits. Otherwise the run shows whether it was needed."""
        files = [e for e in islice(files_below(folder), _MOST_FILES + 1) if _may_be_copied(e, root)]
        size = sum(each.stat().st_size for each in files)
        for file in files if len(files) <= _MOST_FILES and self._size + size <= TOTAL_LIMIT else ():
            self._add(file.relative_to(root).as_posix(), file, root)

    def take_named(self, names: set[str]) -> None:
        for file in files_named(names, self.folder) if names else ():
            if _may_be_copied(file, self.folder):
                self._add(file.relative_to(self.folder).as_posix(), file)

    def _gather(self, name: str) -> None:
        used = references(self.files[name])
        self._dotted |= used.modules
        root = self._roots[name]
        # A shell command names files among its words.
        words = {word for text in used.strings for word in text.split() if word.endswith(".py")}
        strings = (used.strings | words) - used.outputs
        wanted = {(file, root) for file in self._imported(root / name, root, used)}
        for folder in {self.folder, (self.folder / self.name).parent}:
            wanted |= {(file, self.folder) for file in files_named(strings, folder)}
        if "/" in name:  # a package's own data
            wanted |= {(file, root) for file in files_named(strings, (root / name).parent)}
        for module in used.modules:
            if home := self._project_folder_of(module.partition(".")[0], root / name):
                only = replace(used, modules={module})
                wanted |= {(file, home) for file in self._imported(home / "_", home, only)}
        for file, home in sorted(wanted):
            if _may_be_copied(file, base := self.folder if home == self._src else home):
                # One that is too large stays behind; the run shows whether it was needed.
                self._add(file.relative_to(base).as_posix(), file, base)
        if any(module.partition(".")[0] == "labtools" for module in used.modules):
            self._add(_LABTOOLS.name, _LABTOOLS)

    def _project_folder_of(self, top: str, importer: Path) -> Path | None:
        if top in self.provided or top in sys.stdlib_module_names or top == "numpy":
            return None
        for folder in (importer.parent, self.folder, *self._project):
            if (folder / f"{top}.py").is_file() or (folder / top / "__init__.py").is_file():
                if folder in self._project and top not in self.from_the_project:
                    self.from_the_project.append(top)
                return folder if folder in (self.folder, *self._project) else None
        return None

    def _add(self, name: str, path: Path, root: Path | None = None) -> bool:
        if name not in self.files:
            if self._size + path.stat().st_size > TOTAL_LIMIT:
                return False
            self.files[name], self._roots[name] = contents_of(name, path), root or self.folder
            self._size += len(self.files[name])
            if name.endswith(".py"):
                self._gather(name)
        return True

    def _imported(self, importer: Path, root: Path, used: References) -> Iterator[Path]:
        here = importer.parent
        for module in used.modules:
            parts = module.lstrip(".").split(".")
            levels = len(module) - len(module.lstrip("."))
            if levels:
                starts = [here, *here.parents][levels - 1 : levels]
            else:  # a script in a folder below imports from there
                starts = [] if parts[0] in self.provided else [root, here]
            for path in (start for start in starts if has_module(start, parts[0])):
                for part in parts:
                    path /= part
                    yield from (path.with_name(f"{path.name}.py"), path / "__init__.py")
                    if used.imports_by_name or part == "*":
                        yield from files_of_package(path.parent if part == "*" else path)
                yield path / "__main__.py"
        if used.imports_by_name:
            named = {text.partition(".")[0] for text in used.strings} - self.provided
            packages = [root / name for name in named if has_module(root, name)]
            packages += [here] if here != root else []
            yield from (file for package in packages for file in files_of_package(package))


def files_named(strings: set[str], folder: Path) -> list[Path]:
    named = _named_in(folder, strings)
    # os.path.join("data", "a.txt") names a file in two strings.
    return named + [file for each in named if each.is_dir() for file in _named_in(each, strings)]


def _is_beside(name: str, other: str) -> bool:
    return PurePosixPath(name).parent == PurePosixPath(other).parent and name.endswith(".py")


def contents_of(name: str, path: Path) -> bytes:
    if name.endswith(".py"):
        with suppress(UsageError):  # it may never be imported; if it is, Python says what is wrong
            return read_source(path)
    return _read(path)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check it.") from None


def _too_large(path: Path) -> str:
    return (
        f"{path} is too large: a script with all its files may have {format_size(TOTAL_LIMIT)}. "
        "Give it with --mount."
    )


def _matches(folder: Path, given: Path) -> list[Path]:
    if (folder / given).exists():
        return [folder / given]
    found = glob.glob(str(given), root_dir=folder, recursive=True)  # noqa: PTH207 - takes any text
    return sorted(folder / path for path in found)


def has_module(folder: Path, name: str) -> bool:
    """By asking for the one name, since a folder may hold thousands."""
    paths = (f"{folder}/{name}", f"{folder}/{name}.py") if name and "/" not in name else ()
    return name == "*" or any(map(os.path.lexists, paths))


def _named_in(folder: Path, strings: set[str]) -> list[Path]:
    present = (text for text in strings if os.path.lexists(f"{folder}/{text}"))
    return [folder / text for text in present if is_plain_relative(text)]


def files_of_package(path: Path) -> Iterator[Path]:
    yield path.with_name(f"{path.name}.py")
    if path.is_dir() and not (path / "pyvenv.cfg").exists():
        yield from path.rglob("*.py")


def _may_be_copied(file: Path, folder: Path) -> bool:
    """Neither hidden nor outside the folder, under its own name or through a link."""
    ways = ((file, folder), (file.resolve(), folder.resolve())) if file.is_file() else ()
    return bool(ways) and all(
        path.is_relative_to(root) and is_plain_relative(str(path.relative_to(root)))
        for path, root in ways
    )


def is_plain_relative(text: str) -> bool:
    """Not absolute, not hidden and not upwards: a stranger's script chooses these names."""
    path = PurePosixPath(text)
    hidden = any(part.startswith(".") for part in path.parts)
    return text.isprintable() and not path.is_absolute() and not hidden
