"""Two questions about a release that is not installed, answered from a few of its files."""

import ast
import re
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.util import resolve_name

from torchrepro.evidence.tracebacks import Frame
from torchrepro.files import digest
from torchrepro.source.syntax import syntax_tree
from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.members.sources import python_files, text_of

_STAR_IMPORT = re.compile(r"(?m)^\s*from ([\w.]+) import \*")
_TENSOR, _METHOD = "torch.Tensor", re.compile(r"""add_docstr_all\(\s*["'](\w+)""")
_AT_ONCE = 4


def names_in(torch: Wheel, names: Iterable[str]) -> list[str]:
    """Those that it seems to have: each is a module, or a word in the files of its module."""
    files = python_files(torch)
    homes = {name: _home_of(name, files) for name in names}
    words = {each: _words_of(torch, each) for each in {e for e, member in homes.values() if member}}
    return sorted(
        name for name, (home, member) in homes.items() if not member or member in words[home]
    )


def code_at(torch: Wheel, frames: Sequence[Frame]) -> str:
    """A digest of the functions of these frames, whatever their layout and their docstrings."""
    found: list[str] = []
    for path in sorted({frame.library_file or "" for frame in frames}):
        wanted = {frame.function for frame in frames if frame.library_file == path}
        with suppress(SyntaxError, ValueError, RecursionError):
            for node in ast.walk(syntax_tree(text_of(torch, path))):
                if isinstance(node, ast.FunctionDef) and node.name in wanted:
                    found += map(ast.dump, node.body[bool(ast.get_docstring(node)) :])
    return digest(found)


def _files_of(module: str, files: Collection[str]) -> list[str]:
    endings = (".py", ".pyi", "/__init__.py", "/__init__.pyi")
    return [path for end in endings if (path := module.replace(".", "/") + end) in files]


def _home_of(name: str, files: Collection[str]) -> tuple[str, str]:
    """Its innermost module, and the next part of the name if there is one."""
    module, *rest = name.split(".")
    while rest and ((inner := f"{module}.{rest[0]}") == _TENSOR or _files_of(inner, files)):
        module, rest = inner, rest[1:]
    return module, "".join(rest[:1])


def _words_of(torch: Wheel, module: str) -> set[str]:
    """The names that come from compiled code are at least in the files of their docstrings."""
    if module == _TENSOR:
        return {*_METHOD.findall(text_of(torch, "torch/_tensor_docs.py"))}
    modules, texts = [module, *["torch._torch_docs"] * (module == "torch")], dict[str, str]()
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for _ in range(2):  # and what it imports with a star
            paths = [path for each in modules for path in _files_of(each, python_files(torch))]
            paths = [path for path in paths if path not in texts]
            texts |= zip(paths, pool.map(partial(text_of, torch), paths), strict=True)
            modules = [
                resolve_name(name, path.rpartition("/")[0].replace("/", "."))
                for path in paths
                for name in _STAR_IMPORT.findall(texts[path])
            ]
    return {word for text in texts.values() for word in re.findall(r"\w+", text)}
