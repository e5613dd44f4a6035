"""Parsing a script. The stack's Python may accept what ours cannot parse."""

import ast
import re
import threading
from collections.abc import Iterable
from functools import lru_cache

from torchrepro.quiet import PARSED, ignoring_warnings
from torchrepro.verdicts.signatures import Place

_one_at_a_time = threading.Lock()  # Python 3.11 counts the depth of all threads' trees together
MOST_NESTED = 150  # levels; what walks a tree needs several of Python's 1000 frames for each


def syntax_tree(source: bytes | str, minor: int | None = None) -> ast.Module:
    """As `ast.parse`, by the grammar of Python 3.`minor`, and with no warning about the code."""
    with _one_at_a_time, ignoring_warnings(PARSED):
        return ast.parse(source, PARSED, feature_version=(3, minor) if minor else None)


def parsed(source: bytes | str) -> ast.Module | None:
    """None when it is not valid on our Python, or is nested too deeply for us."""
    return _parsed(source)[0]


def is_too_deep(source: bytes | str) -> bool:
    return _parsed(source)[1]


@lru_cache(maxsize=256)
def _parsed(source: bytes | str) -> tuple[ast.Module | None, bool]:
    try:
        tree = syntax_tree(source.encode(errors="replace") if isinstance(source, str) else source)
    except (SyntaxError, ValueError, MemoryError):
        return None, False
    except RecursionError:
        return None, True
    level: list[ast.AST] = [tree] if len(source) > MOST_NESTED else []
    for _ in range(MOST_NESTED):
        if not (level := [child for node in level for child in ast.iter_child_nodes(node)]):
            return tree, False
    return None, True


def tree_of(source: bytes | str) -> ast.Module:
    """Empty when it is not valid on our Python."""
    return parsed(source) or ast.Module([], [])


def statements_around(source: bytes, line: int) -> list[ast.stmt]:
    """The statements that hold a line, the outermost first."""
    statements = (node for node in ast.walk(tree_of(source)) if isinstance(node, ast.stmt))
    return [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)]


def statement_at(file: str, source: bytes, line: int) -> Place:
    """The smallest statement that holds a line; of a block, only its heading."""
    for node in reversed(statements_around(source, line)):
        body = getattr(node, "body", None)
        last = max(body[0].lineno - 1, node.lineno) if body else node.end_lineno or node.lineno
        if line <= last:
            return Place(file, node.lineno, last)
    return Place(file, line, line)


def code_of(sources: Iterable[bytes]) -> str:
    """Without comments and docstrings, and spelled one way."""
    return "\n".join(map(_code_of_one, sources))


@lru_cache(maxsize=256)
def _code_of_one(source: bytes) -> str:
    if (tree := parsed(source)) is None:
        return re.sub("#.*", "", source.decode(errors="replace")).replace('"', "'")
    return re.sub(r'(?ms)^ *(""".*?"""|\'[^\n]*\')$', "", ast.unparse(tree))


def text_of(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))
