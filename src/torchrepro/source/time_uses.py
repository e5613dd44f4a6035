"""What a script does with a time that it reads at certain lines, as told from its text.

A time is followed by name, through assignments, containers, arguments and results, in any order.
That finds too much, which only withholds a verdict.
"""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from torchrepro.source.syntax import called, parsed, text_of

_READS_A_TIME = re.compile(r"elapsed|bench|time")
_JUDGES = re.compile(r"assert\w*|_?exit|fail|fact")
_SAYS = re.compile(r"print|pprint|write|log|debug|info|warn|warning|error")
_KEEPS = re.compile(r"append|extend|insert|add|update|put|setdefault")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class TimeUse:
    file: str
    line: int
    words: tuple[str, ...] | None  # the texts that the time chooses among; None if it decides more


def uses_of_times(
    sources: Mapping[str, bytes], read_at: Collection[tuple[str, int]]
) -> list[TimeUse]:
    """Every use but computing with it and printing it."""
    trees = {name: tree for name, source in sources.items() if (tree := parsed(source))}
    unread = [TimeUse(file, line, None) for file, line in read_at if file not in trees]
    calls = [call for file, line in read_at if file in trees for call in _calls(trees[file], line)]
    flow = _Flow([node for tree in trees.values() for node in ast.walk(tree)], calls)
    found = (
        TimeUse(file, getattr(node, "lineno", 1), _words_chosen_by(node))
        for file, tree in trees.items()
        for node in ast.walk(tree)
        if any(map(flow.holds_a_time, _decided_by(node)))
    )
    return [*unread, *found]


def _calls(tree: ast.Module, line: int) -> list[ast.Call]:
    """Those on a line that may have given the time."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    there = [each for each in calls if each.lineno <= line <= (each.end_lineno or 0)]
    return [each for each in there if _READS_A_TIME.search(called(each))] or there


def _decided_by(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.If(test=test) | ast.IfExp(test=test) | ast.While(test=test):
            return [test]
        case ast.Assert(test=test) | ast.Match(subject=test):
            return [test]
        case ast.Call(args=[first, *_] as args) if text_of(first).startswith("FACT"):
            return args
        case ast.Call(args=args, keywords=keywords) if _JUDGES.fullmatch(called(node)):
            return [*args, *(each.value for each in keywords)]
    return []


def _words_chosen_by(node: ast.AST) -> tuple[str, ...] | None:
    """None unless its branches only print or name things."""
    match node:
        case ast.IfExp(body=body, orelse=other):
            parts: list[ast.AST] = [*ast.walk(body), *ast.walk(other)]
        case ast.If(body=statements, orelse=others):
            parts = [part for each in [*statements, *others] for part in ast.walk(each)]
        case _:
            return None
    return tuple(filter(None, map(text_of, parts))) if all(map(_only_words, parts)) else None


def _only_words(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        name = called(node)
        return bool(_SAYS.fullmatch(name)) or name in ("format", "round", "abs", "str")
    is_plain = isinstance(node, ast.Expr | ast.If | ast.Pass | ast.Assign)
    return is_plain or not isinstance(node, ast.stmt)


class _Flow:
    def __init__(self, nodes: list[ast.AST], readings: list[ast.Call]) -> None:
        self._readings = readings
        self._functions = [node for node in nodes if isinstance(node, _Function)]
        self._names: set[str] = set()
        while found := {name for node in nodes for name in self._given_a_time(node)} - self._names:
            self._names |= found

    def holds_a_time(self, node: ast.AST) -> bool:
        if node in self._readings or _name_of(node) in self._names:
            return True
        match node:
            case ast.Compare(ops=[ast.Is() | ast.IsNot()]) | ast.Call(func=ast.Name(id="len")):
                return False
        return any(map(self.holds_a_time, ast.iter_child_nodes(node)))

    def _given_a_time(self, node: ast.AST) -> Iterator[str]:
        match node:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    yield from self._assigned(target, value)
            case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr() if node.value:
                yield from self._assigned(node.target, node.value)
            case ast.For() | ast.comprehension():
                yield from self._assigned(node.target, node.iter)
                if any(map(self.holds_a_time, getattr(node, "ifs", ()))):
                    yield from _names_set_by(node.target)
            case ast.If() if self.holds_a_time(node.test):
                for part in (each for each in ast.walk(node) if isinstance(each, ast.Assign)):
                    yield from (name for each in part.targets for name in _names_set_by(each))
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                if any(map(self.holds_a_time, _results_of(node))):
                    yield node.name
            case ast.Call():
                yield from self._passed_on(node)

    def _assigned(self, target: ast.expr, value: ast.expr) -> Iterator[str]:
        """A benchmark often returns a result beside its time, and the two are kept apart."""
        forms = [value]
        if isinstance(value, ast.Call) and value not in self._readings:
            forms = [e for f in self._named(called(value)) for e in _results_of(f)] or forms
        for form in forms:
            pairs = [(target, form if forms[1:] else value)]
            if isinstance(target, ast.Tuple) and isinstance(form, ast.Tuple):
                is_even = len(target.elts) == len(form.elts)
                pairs = [*zip(target.elts, form.elts, strict=True)] if is_even else pairs
            for place, given in pairs:
                if self.holds_a_time(given):
                    yield from _names_set_by(place)

    def _passed_on(self, call: ast.Call) -> Iterator[str]:
        if not any(map(self.holds_a_time, [*call.args, *call.keywords])):
            return
        if isinstance(call.func, ast.Attribute) and _KEEPS.fullmatch(call.func.attr):
            yield from _names_set_by(call.func.value)
        for function in self._named(called(call)):
            parameters = (each for each in ast.walk(function.args) if isinstance(each, ast.arg))
            yield from (each.arg for each in parameters if each.arg != "self")

    def _named(self, name: str) -> list[_Function]:
        """A class's name stands for every `__init__`, since only the name is known."""
        wanted = "__init__" if name[:1].isupper() else name
        return [each for each in self._functions if each.name == wanted]


def _results_of(function: _Function) -> list[ast.expr]:
    ends = (node for node in ast.walk(function) if isinstance(node, ast.Return | ast.Yield))
    return [each.value for each in ends if each.value]


def _name_of(node: ast.AST) -> str | None:
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _names_set_by(target: ast.expr) -> Iterator[str]:
    match target:
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            for part in parts:
                yield from _names_set_by(part)
        case ast.Subscript(value=inner) | ast.Starred(value=inner):
            yield from _names_set_by(inner)
        case ast.Call(func=ast.Attribute(value=inner)):  # as in times.setdefault(name, [])
            yield from _names_set_by(inner)
        case _:
            yield from filter(None, [_name_of(target)])
