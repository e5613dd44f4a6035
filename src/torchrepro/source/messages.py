"""The words that a script may print, and whether their printing depends on a result."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchrepro.source import work
from torchrepro.source.handlers import takes_any_error
from torchrepro.source.syntax import called, text_of, tree_of

_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[-+ #\d.]*[a-z]|\n")
_ABOUT_A_SETTING = re.compile(r"__name__|rank|verbose|debug|\bargs\.| % |is_available", re.I)
# The form of any error, and torch's commonest. A script that holds such words is quoting them.
_QUOTATION = re.compile(
    r"\b[A-Z]\w+Error: \S|CUDA error: \w|CUDA out of memory|INTERNAL ASSERT FAILED"
    r"|not implemented for '"
    r"|is invalid for input of size|must match the size of tensor|shapes cannot be multiplied"
    r"|all tensors to be on the same device|xpected scalar type|modified by an inplace operation"
)
_SHORTEST = 3


class Message(NamedTuple):
    text: str
    is_conditional: bool
    printed_at: int = 0  # the line of a print that always includes it


def messages_in(source: bytes) -> list[Message]:
    """The fixed parts of its texts, but for those of the errors that it raises."""
    tree = tree_of(source)
    found = [*_in_block(tree.body, is_conditional=False)]
    if b"__doc__" in source:
        found.append(Message(ast.get_docstring(tree) or "", False))
    pieces = (
        Message(
            piece.strip(), each.is_conditional and not _QUOTATION.search(piece), each.printed_at
        )
        for each in found
        for piece in _PLACEHOLDER.split(each.text)
    )
    return [each for each in dict.fromkeys(pieces) if len(each.text) >= _SHORTEST]


def relabels_in(source: bytes) -> Iterator[str]:
    """The texts that it raises in torch's words, or for any error that it catches, unseen."""
    for node in ast.walk(tree_of(source)):
        if isinstance(node, ast.Raise | ast.Assert):
            yield from filter(_QUOTATION.search, map(text_of, ast.walk(node)))
        if isinstance(node, ast.ExceptHandler) and takes_any_error(node):
            raised = (each for each in node.body if isinstance(each, ast.Raise))
            yield from filter(None, (text_of(part) for each in raised for part in ast.walk(each)))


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
            line = statement.lineno if _always_prints_its_texts(statement) else 0
            for part in work.own_parts(statement):
                found = _in_expression(part, is_conditional)
                yield from (each._replace(printed_at=line) for each in found)
            yield from _in_block(getattr(statement, "body", []), is_conditional)
            yield from _in_block(getattr(statement, "orelse", []), True)


def _always_prints_its_texts(statement: ast.stmt) -> bool:
    chooses = any(isinstance(each, ast.IfExp | ast.BoolOp) for each in ast.walk(statement))
    return work.is_a_message(getattr(statement, "value", None)) and not chooses


def _in_a_try(node: ast.Try, is_conditional: bool) -> Iterator[Message]:
    """Once work has begun, what is printed says that it raised nothing."""
    has_begun = is_conditional
    for statement in node.body:
        yield from _in_block([statement], has_begun)
        has_begun |= bool(node.handlers) and not work.only_talks(statement)
    for handler in node.handlers:  # one that takes any error prints the same for a typo
        yield from _in_block(handler.body, not takes_any_error(handler))
    yield from _in_block(node.orelse, True)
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
        case ast.Call(args=args) if not work.is_a_message(node) and called(node) != "format":
            # One word given to a function is a name or a value, as in float("nan").
            parts = [each for each in parts if not re.fullmatch(r"\S+", text_of(each))]
            is_conditional |= not all(isinstance(each, ast.Constant) for each in args)
        case ast.Subscript(value=value):
            parts = [value]
        case ast.Compare() | ast.keyword():
            parts = []
    for part in parts:
        yield from _in_expression(part, is_conditional)
