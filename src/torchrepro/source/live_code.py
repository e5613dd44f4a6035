"""A script without the branches that its own switches rule out. What it needs is read from that."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from torchrepro.source.reachable import names_in
from torchrepro.source.switches import switches_of
from torchrepro.source.syntax import parsed, syntax_tree

_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, whole: item in whole,
    ast.NotIn: lambda item, whole: item not in whole,
}


def live_sources(sources: Sequence[bytes], args: Sequence[str], settings: str) -> list[bytes]:
    """The script comes first. `settings` is the text of the files that its arguments name."""
    tree = parsed(sources[0]) if re.search(rb"\bif\b", sources[0]) else None
    if tree is None or not (switches := switches_of(tree, args, settings)):
        return [*sources]
    pruning = _WithoutDeadBranches(switches)
    script = pruning.visit(syntax_tree(sources[0]))
    if not pruning.dead:
        return [*sources]
    trees = [script, *(syntax_tree(each) if parsed(each) else None for each in sources[1:])]
    _empty_functions(pruning.dead, [*filter(None, trees)])
    pairs = zip(trees, sources, strict=True)
    return [ast.unparse(t).encode(errors="replace") if t else source for t, source in pairs]


def _empty_functions(dead: Sequence[ast.AST], trees: Sequence[ast.AST]) -> None:
    """Those that only dead code names. One that nothing names may be called by a library."""
    suspects = {name for each in dead for name in names_in(each)}
    functions = [
        node
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef) and node.name in suspects - {"forward"}
    ]
    bodies = {each: each.body for each in functions if not each.name.startswith("__")}
    for function in bodies:
        function.body = [ast.Pass()]
    waiting = [*trees]
    while waiting:
        named = {*names_in(waiting.pop())}
        for function in [each for each in bodies if each.name in named]:
            function.body = bodies.pop(function)
            waiting.append(function)


class _WithoutDeadBranches(ast.NodeTransformer):
    def __init__(self, switches: Mapping[str, object]) -> None:
        self._switches = switches
        self.dead: list[ast.AST] = []

    def visit_If(self, node: ast.If) -> object:
        if (holds := self._holds(node.test)) is None:
            return self.generic_visit(node)
        self.dead += node.orelse if holds else node.body
        taken = ast.Module(node.body if holds else node.orelse, [])
        self.generic_visit(taken)
        return [ast.Expr(node.test), *taken.body]

    def visit_IfExp(self, node: ast.IfExp) -> object:
        if (holds := self._holds(node.test)) is None:
            return self.generic_visit(node)
        self.dead.append(node.orelse if holds else node.body)
        return self.visit(node.body if holds else node.orelse)

    def _holds(self, test: ast.expr) -> bool | None:
        """None when only the run will tell."""
        if isinstance(test, ast.BoolOp):
            decisive, parts = isinstance(test.op, ast.Or), [*map(self._holds, test.values)]
            return decisive if decisive in parts else None if None in parts else not decisive
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return None if (holds := self._holds(test.operand)) is None else not holds
        with suppress(KeyError, TypeError, AttributeError):
            return bool(self._value(test))
        return None

    def _value(self, node: ast.expr) -> Any:
        """Raises KeyError for what is not known."""
        match node:
            case ast.Constant(value=value):
                return value
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return (*self._values(items),)
            case ast.Compare(left=left, ops=[comparison], comparators=[right]):
                return _COMPARISONS[type(comparison)](self._value(left), self._value(right))
            case ast.Call(func=ast.Attribute(attr="startswith" | "endswith" as name, value=text)):
                return getattr(self._value(text), name)(*self._values(node.args))
        return self._switches[ast.unparse(node)]

    def _values(self, nodes: Sequence[ast.expr]) -> Iterator[Any]:
        return map(self._value, nodes)
