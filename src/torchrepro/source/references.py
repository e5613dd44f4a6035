"""The modules and files that a script refers to."""

import ast
import re
from dataclasses import dataclass, field
from functools import lru_cache

from torchrepro.source.syntax import called, parsed, text_of

_LONGEST_NAME = 200
_IMPORTERS = ("import_module", "__import__", "run_module")


@dataclass(frozen=True)
class References:
    modules: set[str] = field(default_factory=set)  # dotted; a relative one has leading dots
    strings: set[str] = field(default_factory=set)  # short literals
    outputs: set[str] = field(default_factory=set)  # those that are only ever written to
    imports_by_name: bool = False  # it computes the names of some modules


@lru_cache(maxsize=256)
def references(source: bytes) -> References:
    tree = parsed(source)
    if tree is None:
        text = source.decode(errors="replace")
        found = re.findall(r"^[ \t]*(?:from|import) +([\w.]+)", text, re.MULTILINE)
        return References(set(found), imports_by_name=True)
    modules, literals, written = set(), [], []
    by_name = b"pkgutil" in source
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parent = "." * node.level + (f"{node.module}." if node.module else "")
            modules |= {parent + alias.name for alias in node.names}
        elif isinstance(node, ast.Call) and called(node) in _IMPORTERS and node.args:
            by_name |= not (name := text_of(node.args[0]))
            modules |= {name} if name else set()
        elif isinstance(node, ast.Call):
            written += _written_by(node)
        elif isinstance(node, ast.List):  # [sys.executable, "-m", "package.module"]
            words = [text_of(each) for each in node.elts]
            modules |= {*words[words.index("-m") + 1 :][:1]} - {""} if "-m" in words else set()
        elif 0 < len((text := text_of(node)).encode(errors="replace")) < _LONGEST_NAME:
            literals.append(text)
    outputs = {text for text in written if written.count(text) == literals.count(text)}
    return References(modules, set(literals), outputs, by_name)


def _written_by(call: ast.Call) -> list[str]:
    words = [text_of(each) for each in call.args]
    overwrites = called(call) == "open" and words[1:2] and words[1].startswith("w")
    return words if overwrites or called(call) in ("save", "savez", "savefig", "to_csv") else []
