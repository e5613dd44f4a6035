"""The words that a script may print, and whether their printing depends on a result."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchrepro.source import work
from torchrepro.source.syntax import called, text_of, tree_of

_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[-+ #\d.]*[a-z]|\n")
_ABOUT_A_SETTING = re.compile(r"__name__|rank|verbose|debug|\bargs\.| % |is_available", re.I)
_SHORTEST = 3


class Message(NamedTuple):
    text: str
    is_conditional: bool


def messages_in(source: bytes) -> list[Message]:
    """The fixed parts of its texts, but for those of the errors that it raises."""
    found = _in_block(tree_of(source).body, is_conditional=False)
    pieces = (
        Message(piece.strip(), each.is_conditional)
        for each in found
        for piece in _PLACEHOLDER.split(each.text)
    )
    return [each for each in dict.fromkeys(pieces) if len(each.text) >= _SHORTEST]


def _in_block(block: Sequence[ast.stmt], is_conditional: bool) -> Iterator[Message]:
    is_conditional |= work.gives_up(block) and all(map(work.only_talks, block))
    for statement in block:
        is_a_docstring = isinstance(statement, ast.Expr) and text_of(statement.value)
        if isinstance(statement, ast.Raise | ast.Assert) or is_a_docstring:
            continue
        if isinstance(statement, ast.If):
            decides = not _ABOUT_A_SETTING.search(ast.unparse(statement.test))
            for arm in (statement.body, statement.orelse):
                yield from _in_block(arm, is_conditional or decides)
                is_conditional |= decides and work.leaves(arm)
        elif isinstance(statement, ast.Try):
            yield from _in_a_try(statement, is_conditional)
            is_conditional |= any(work.leaves(each.body) for each in statement.handlers)
        else:
            for part in work.own_parts(statement):
                yield from _in_expression(part, is_conditional)
            yield from _in_block(getattr(statement, "body", []), is_conditional)
            yield from _in_block(getattr(statement, "orelse", []), True)


def _in_a_try(node: ast.Try, is_conditional: bool) -> Iterator[Message]:
    """Once work has begun, what is printed says that it raised nothing."""
    has_begun = is_conditional
    for statement in node.body:
        yield from _in_block([statement], has_begun)
        has_begun |= bool(node.handlers) and not work.only_talks(statement)
    for block in (*(each.body for each in node.handlers), node.orelse):
        yield from _in_block(block, True)
    yield from _in_block(node.finalbody, is_conditional)


def _in_expression(node: ast.AST, is_conditional: bool) -> Iterator[Message]:
    parts: Sequence[ast.AST] = [*ast.iter_child_nodes(node)]
    match node:
        case ast.Constant(value=str() as text):
            yield Message(text, is_conditional)
        case ast.IfExp(body=body, orelse=other):
            parts, is_conditional = [body, other], True
        case ast.BoolOp():
            is_conditional = True
        case ast.Call() if not work.is_a_message(node) and called(node) != "format":
            # One word given to a function is a name or a value, as in float("nan").
            parts = [each for each in parts if not re.fullmatch(r"\S+", text_of(each))]
        case ast.Compare() | ast.keyword():
            parts = []
    for part in parts:
        yield from _in_expression(part, is_conditional)
