"""What a project declares: its name, and the packages that it needs."""

import ast
import configparser
import re
import sys
import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from torchrepro.errors import UsageError
from torchrepro.reproducers.requirements import SIZE_LIMIT, Requirements, package_name
from torchrepro.source.needs import PACKAGES
from torchrepro.source.syntax import text_of, tree_of
from torchrepro.text import decoded

_ALWAYS_THERE = {"torch", "numpy", "apex", "labtools", *sys.stdlib_module_names}
_OTHER_LISTS = ("*requirements*.txt", "requirements/*.txt", "test*/requirements*.txt")
_FOR_TESTS = re.compile(r"(?<![a-z])test(s|ing)?(?![a-z])")


@dataclass(frozen=True)
class Declarations:
    folder: Path
    _unread: list[str] = field(default_factory=list)  # a caution for each such file

    def needed_by(self, imports: Collection[str], *, is_tests: bool) -> Requirements:
        """Its dependencies; and of its other lists, what the code imports and what tests need."""
        found = self._read(self._dependencies(), [self.folder / "requirements.txt"])
        foreign = {*imports} - _ALWAYS_THERE
        imported = {canonicalize_name(PACKAGES.get(each, each)) for each in foreign}
        is_used = foreign - PACKAGES.keys() or imported & {*map(package_name, found.packages)}
        if not (is_tests or is_used):
            found = Requirements(
                found.torch_pins, [e for e in found.packages if package_name(e) == "numpy"]
            )
        for title, listed in self._other_lists():
            for each in listed.packages:
                name = package_name(each)
                is_for_tests = _FOR_TESTS.search(title) or name.partition("-")[0] == "pytest"
                is_new = name not in map(package_name, found.packages)
                found.packages += [each] * bool(
                    is_new and (name in imported or (is_tests and is_for_tests))
                )
        found.packages = [
            e for e in found.packages if package_name(e) != canonicalize_name(self._name)
        ]
        found.cautions += dict.fromkeys(self._unread)
        return found

    def as_if_installed(self) -> dict[str, bytes]:
        """A package may ask `importlib.metadata` for its own version."""
        version = str(_table(self._pyproject, "project").get("version", "0"))
        if not re.fullmatch(r"\w[\w.-]* \w[\w.+!]*", f"{self._name} {version}"):
            return {}
        folder = f"{canonicalize_name(self._name).replace('-', '_')}-{version}.dist-info"
        text = f"Metadata-Version: 2.1\nName: {self._name}\nVersion: {version}\n"
        return {f"{folder}/METADATA": text.encode()}

    @cached_property
    def _name(self) -> str:
        named = _table(self._pyproject, "project") or _table(self._pyproject, "tool", "poetry")
        in_setup = self._setup_cfg.get("metadata", "name", fallback="")
        return str(named.get("name") or in_setup or next(self._in_setup_py("name"), ""))

    def _dependencies(self) -> Iterator[str]:
        yield from _texts(_table(self._pyproject, "project").get("dependencies"))
        yield from _table(self._pyproject, "tool", "poetry", "dependencies").keys() - {"python"}
        yield from self._setup_cfg.get("options", "install_requires", fallback="").splitlines()
        yield from self._in_setup_py("install_requires")

    def _other_lists(self) -> Iterator[tuple[str, Requirements]]:
        for table in (("project", "optional-dependencies"), ("dependency-groups",)):
            for title, listed in _table(self._pyproject, *table).items():
                yield title, self._read(_texts(listed), [])
        for title, group in _table(self._pyproject, "tool", "poetry", "group").items():
            yield title, self._read(iter(_table(group, "dependencies")), [])
        for path in sorted(each for pattern in _OTHER_LISTS for each in self.folder.glob(pattern)):
            yield str(path.relative_to(self.folder)), self._read(iter(()), [path])

    def _read(self, lines: Iterator[str], files: Collection[Path]) -> Requirements:
        found = Requirements(within=self.folder, is_a_guess=True)
        for line in filter(None, (each.partition(" #")[0].strip() for each in lines)):
            with found.skipping_what_cannot_be_had():
                found.add(line)
        for file in filter(Path.is_file, files):
            with found.skipping_what_cannot_be_had():
                found.add_file(file)
        return found

    @cached_property
    def _pyproject(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self._text("pyproject.toml"))
        except tomllib.TOMLDecodeError as error:
            self._unread.append(
                f"pyproject.toml is not valid ({error}), so nothing is taken from it."
            )
            return {}

    @cached_property
    def _setup_cfg(self) -> configparser.RawConfigParser:
        parser = configparser.RawConfigParser()
        try:
            parser.read_string(self._text("setup.cfg"))
        except configparser.Error:
            self._unread.append("setup.cfg is not valid, so its dependencies may be missing.")
        return parser

    def _in_setup_py(self, keyword: str) -> Iterator[str]:
        """Only what is written out, since that file is not run."""
        tree = tree_of(self._text("setup.py"))
        assigned = {
            ast.unparse(e.targets[0]): e.value for e in tree.body if isinstance(e, ast.Assign)
        }
        calls = (
            e
            for e in ast.walk(tree)
            if isinstance(e, ast.Call) and ast.unparse(e.func).endswith("setup")
        )
        for given in (
            each.value for call in calls for each in call.keywords if each.arg == keyword
        ):
            value = assigned.get(ast.unparse(given), given)
            yield from filter(None, map(text_of, getattr(value, "elts", [value])))

    def _text(self, name: str) -> str:
        path = self.folder / name
        try:
            is_there = path.is_file() and path.stat().st_size <= SIZE_LIMIT
            return decoded(path.read_bytes(), name) if is_there else ""
        except (OSError, UsageError):
            self._unread.append(
                f"{name} cannot be read as UTF-8 text, so nothing is taken from it."
            )
            return ""


def _table(table: Any, *keys: str) -> Mapping[str, Any]:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else {}


def _texts(listed: object) -> Iterator[str]:
    return (each for each in (listed if isinstance(listed, list) else ()) if isinstance(each, str))
