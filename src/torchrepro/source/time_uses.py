"""What a script does with a time that it reads at certain lines, as told from its text.

A time is followed by name, through assignments, containers, arguments and results, in any order.
That finds too much, which only withholds a verdict.
"""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from torchrepro.source.syntax import called, parsed, text_of

_READS_A_TIME = re.compile(r"elapsed|bench|time")
_JUDGES = re.compile(r"assert\w*|_?exit|fail|fact")
_SAYS = re.compile(r"p?print|write\w*|log|debug|info|warn(ing)?|error|plot|bar|tabulate")
_KEEPS = re.compile(r"append|extend|insert|add|update|put|setdefault")
# These turn a time into another figure or a text, and do nothing else with it.
_COMPUTES = re.compile(
    r"float|int|round|abs|min|max|sum|sorted|reversed|f?mean|average|median|std(ev)?|var|sqrt"
    r"|percentile|quantile|arg(min|max|sort)|(as)?array|tensor|DataFrame|list|tuple|dict|zip"
    r"|enumerate|len|type|isinstance|get|format|str|repr|join|dumps"
)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class TimeUse:
    file: str
    line: int
    words: tuple[str, ...] | None  # the texts that may be printed by it; None if it decides more


def uses_of_times(
    sources: Mapping[str, bytes], read_at: Collection[tuple[str, int]]
) -> list[TimeUse]:
    """Each place where it decides what runs or passes; or else the words that depend on it."""
    trees = {name: tree for name, source in sources.items() if (tree := parsed(source))}
    if unread := [TimeUse(file, line, None) for file, line in read_at if file not in trees]:
        return unread
    calls = [call for file, line in read_at for call in _calls(trees[file], line)]
    nodes = [(file, node) for file, tree in trees.items() for node in ast.walk(tree)]
    flow = _Flow([node for _, node in nodes], calls)

    def places(is_one: Callable[[ast.AST, _Flow], bool]) -> list[tuple[str, int]]:
        return [(file, getattr(node, "lineno", 1)) for file, node in nodes if is_one(node, flow)]

    if deciding := places(_decides):
        return [TimeUse(file, line, None) for file, line in deciding]
    if choosing := places(_chooses):  # and any of the script's texts may be what is chosen
        texts = (text for tree in trees.values() for text in _texts_open_to(tree, flow))
        return [TimeUse(*choosing[0], tuple(dict.fromkeys(texts)))]
    printing = (
        (file, node) for file, node in nodes if _is_a_print(node) and flow.holds_a_time(node)
    )
    return [TimeUse(file, getattr(node, "lineno", 1), _texts_in(node)) for file, node in printing]


def _calls(tree: ast.Module, line: int) -> list[ast.Call]:
    """Those on a line that may have given the time."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    there = [each for each in calls if each.lineno <= line <= (each.end_lineno or 0)]
    return [each for each in there if _READS_A_TIME.search(called(each))] or there


def _decides(node: ast.AST, flow: "_Flow") -> bool:
    match node:
        case ast.While(test=test) | ast.Assert(test=test) | ast.Match(subject=test):
            return flow.holds_a_time(test)
        case ast.If() | ast.IfExp() | ast.BoolOp():
            tests = node.values[:-1] if isinstance(node, ast.BoolOp) else [node.test]
            branches = (each for each in ast.iter_child_nodes(node) if each is not tests[0])
            parts = (part for each in branches for part in ast.walk(each))
            return any(map(flow.holds_a_time, tests)) and not all(map(_does_no_work, parts))
        case ast.Call(args=args, keywords=keywords):
            if _JUDGES.fullmatch(called(node)) or any(text_of(e)[:4] == "FACT" for e in args[:1]):
                return any(map(flow.holds_a_time, [*args, *keywords]))
            # To run the winner is what a tuner does, and a card may choose any.
            is_given_one = any(map(flow.without_winners.holds_a_time, [*args, *keywords]))
            return is_given_one and not (_does_no_work(node) or flow.follows(node))
    return False


def _names_a_winner(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    is_keyed = any(each.arg == "key" for each in node.keywords)
    return is_keyed or called(node).startswith(("arg", "index", "idx"))


def _chooses(node: ast.AST, flow: "_Flow") -> bool:
    """It turns times into a truth, an order or a winner."""
    match node:
        case ast.If(test=test) | ast.IfExp(test=test):
            return flow.holds_a_time(test)
        case ast.Call():
            return (_names_a_winner(node) or "sort" in called(node)) and flow.holds_a_time(node)
    return isinstance(node, ast.Compare) and flow.holds_a_time(node)


def _does_no_work(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return _is_a_print(node) or bool(_COMPUTES.fullmatch(called(node)))
    is_plain = isinstance(node, ast.Expr | ast.If | ast.Pass | ast.Assign)
    return is_plain or not isinstance(node, ast.stmt)


def _is_a_print(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(_SAYS.fullmatch(called(node)))


def _texts_in(node: ast.AST) -> tuple[str, ...]:
    return tuple(filter(None, map(text_of, ast.walk(node))))


def _texts_open_to(node: ast.AST, flow: "_Flow") -> Iterator[str]:
    """All but those of the prints and checks that no time reaches."""
    is_an_end = _is_a_print(node) or isinstance(node, ast.Assert | ast.Raise)
    if text_of(node) or _chooses(node, flow) or (is_an_end and flow.holds_a_time(node)):
        yield from _texts_in(node)
    elif not is_an_end:
        for part in ast.iter_child_nodes(node):
            yield from _texts_open_to(part, flow)


class _Flow:
    def __init__(
        self, nodes: list[ast.AST], readings: list[ast.Call], winners: bool = True
    ) -> None:
        """With `winners`, what times have chosen among candidates counts as a time."""
        self._nodes, self._readings, self._winners = nodes, readings, winners
        self._functions: dict[str, list[_Function]] = {}
        for function in (node for node in nodes if isinstance(node, _Function)):
            self._functions.setdefault(function.name, []).append(function)
        self._names: set[str] = set()
        while found := {name for node in nodes for name in self._given_a_time(node)} - self._names:
            self._names |= found

    @cached_property
    def without_winners(self) -> "_Flow":
        return _Flow(self._nodes, self._readings, winners=False)

    def holds_a_time(self, node: ast.AST) -> bool:
        if _names_a_winner(node) and not self._winners:
            return False
        if node in self._readings or _name_of(node) in self._names:
            return True
        match node:
            case ast.Compare(ops=[ast.Is() | ast.IsNot()]) | ast.Call(func=ast.Name(id="len")):
                return False
        return any(map(self.holds_a_time, ast.iter_child_nodes(node)))

    def follows(self, call: ast.Call) -> bool:
        """Whether it knows where the call's arguments go."""
        return bool(_KEEPS.fullmatch(called(call)) or self._named(called(call)))

    def _given_a_time(self, node: ast.AST) -> Iterator[str]:
        match node:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    yield from self._assigned(target, value)
            case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr() if node.value:
                yield from self._assigned(node.target, node.value)
            case ast.withitem(context_expr=value, optional_vars=ast.expr() as target):
                yield from self._assigned(target, value)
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
        return self._functions.get("__init__" if name[:1].isupper() else name, [])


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
