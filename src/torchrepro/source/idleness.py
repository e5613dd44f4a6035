"""The ways in which a script can run and still leave out its work."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from torchrepro.source.syntax import called, parsed, text_of, tree_of
from torchrepro.source.test_discovery import tests_never_run

_ANOTHER_DEVICE = re.compile(r"\b(mps|xpu|hpu|npu|mtia)\.is_available\(|\btorch\.has_(mps)\b")
_EXITS = ("exit", "_exit", "quit")


class Omission(NamedTuple):
    """Why running a script tests nothing."""

    problem: str
    cure: str = ""

    def __str__(self) -> str:
        return "; ".join(filter(None, self))


@lru_cache(maxsize=256)
def why_nothing_runs(source: bytes) -> Omission | None:
    """A script that only defines things would exit 0 on every release."""
    tree = parsed(source)
    if tree is None:
        return None
    if all(isinstance(node, ast.Expr) and text_of(node.value) for node in tree.body):
        return Omission("the script holds no code")
    if typo := re.search(rb"""^if __name__ ?== ?['"](?!__(mp_)?main__)(\w+)""", source, re.M):
        return Omission(
            f"the script compares __name__ with {typo[2].decode()!r}", "write '__main__'"
        )
    if tests := tests_never_run(source):
        return Omission(f"the script defines {tests[0]} and never runs it", "call it at the end")
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    only_defines = all(
        isinstance(node, ast.Import | ast.ImportFrom | ast.ClassDef | ast.FunctionDef)
        or (isinstance(node, ast.Expr | ast.Assign) and isinstance(node.value, ast.Constant))
        for node in tree.body
    )
    if functions and only_defines and not any(each.decorator_list for each in functions):
        return _never_called(functions[-1].name)
    return None


def _never_called(function: str) -> Omission:
    return Omission(f"the script defines {function} and never calls it", "add the call")


def forgotten_call(source: bytes) -> Omission | None:
    """An unused helper is common. An unused `main`, or a name without brackets, is a slip."""
    tree = parsed(source)
    if tree is None or re.search(rb"globals\(\)|locals\(\)|__main__:|import __main__", source):
        return None
    nodes = list(ast.walk(tree))
    uses = Counter(getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes)
    bare = Counter(getattr(node.value, "id", None) for node in nodes if isinstance(node, ast.Expr))
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not node.decorator_list:
            name = node.name
            if uses[name] == bare[name] and (bare[name] or name == "main"):
                return _never_called(name)
    return None


def other_device(code: str) -> Omission | None:
    """A script that also tries CUDA gets a GPU, and so does not fall back to the CPU."""
    if (found := _ANOTHER_DEVICE.search(code)) and "cuda" not in code:
        return Omission(
            f"the script asks for the device {found[1] or found[2]}, which no probe has",
            "add --gpus 0 if the CPU is meant",
        )
    return None


def exit_skips_work(source: bytes, line: int) -> bool:
    """Whether the exit on a line is a guard. One that skips only the way to fail is not."""
    for block in _blocks(tree_of(source)):
        for index, node in enumerate(block):
            is_a_guard = isinstance(node, ast.If | ast.Try) and any(
                isinstance(each, ast.If | ast.ExceptHandler)
                and each.lineno <= line <= (each.end_lineno or 0)
                for each in [node, *getattr(node, "handlers", ())]
            )
            rest = block[index + 1 :]
            if is_a_guard and any(map(_does_work, rest)) and not _fails(rest[-1]):
                return True
    return False


def _blocks(tree: ast.AST) -> Iterator[list[ast.stmt]]:
    for node in ast.walk(tree):
        fields = (getattr(node, name, None) for name in ("body", "orelse"))
        yield from (each for each in fields if isinstance(each, list))


def _does_work(statement: ast.stmt) -> bool:
    return any(
        isinstance(node, ast.BinOp | ast.Subscript)
        or (isinstance(node, ast.Call) and called(node) not in ("print", "format", *_EXITS))
        for node in ast.walk(statement)
    )


def _fails(statement: ast.stmt) -> bool:
    call = getattr(statement, "value", None)
    if isinstance(call, ast.Call) and called(call) in _EXITS:
        return any(isinstance(each, ast.Constant) and each.value for each in call.args)
    return isinstance(statement, ast.Raise)
