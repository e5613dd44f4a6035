"""What a script does with an error that reaches one of its lines."""

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass

from torchrepro.source import work
from torchrepro.source.syntax import called, statements_around

_ASSERTS_AN_ERROR = re.compile(r"raises|assertRaises\w*")
_ANY = {"Exception", "BaseException"}


@dataclass(frozen=True)
class Handler:
    takes_any: bool = False
    reports: bool = False  # it prints, logs, notes or exits, and does not just go on
    demands_it: bool = False  # the script would have failed without the error
    raises_again: bool = False


def handler_at(source: bytes, line: int, kinds: Collection[str]) -> Handler | None:
    """`kinds` names the error's class and its bases. None when it leaves the function."""
    has_finally = False
    for node in reversed(statements_around(source, line)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            break
        if isinstance(node, ast.With) and (found := _of_a_with(node)):
            return found
        if isinstance(node, ast.Try) and line <= (node.body[-1].end_lineno or 0):
            has_finally |= work.leaves(node.finalbody)
            for each in node.handlers:
                if _names_taken(each) & {*kinds}:
                    would_fail = work.gives_up(node.body) and line < node.body[-1].lineno
                    return Handler(
                        takes_any=takes_any_error(each),
                        reports=not all(map(_only_goes_on, each.body)),
                        demands_it=would_fail or work.gives_up(node.orelse),
                        raises_again=isinstance(each.body[-1], ast.Raise)
                        and work.gives_up(each.body),
                    )
    return Handler(takes_any=True, reports=True) if has_finally else None


def takes_any_error(handler: ast.ExceptHandler) -> bool:
    return _names_taken(handler) <= _ANY


def _of_a_with(node: ast.With) -> Handler | None:
    items = (each.context_expr for each in node.items)
    names = [called(each) for each in items if isinstance(each, ast.Call)]
    if any(map(_ASSERTS_AN_ERROR.fullmatch, names)):
        return Handler(demands_it=True)
    return Handler() if "suppress" in names else None


def _names_taken(handler: ast.ExceptHandler) -> set[str]:
    if handler.type is None:
        return {"BaseException"}
    kinds = getattr(handler.type, "elts", [handler.type])
    return {ast.unparse(each).rpartition(".")[2] for each in kinds}


def _only_goes_on(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Pass | ast.Continue | ast.Break | ast.Return)
