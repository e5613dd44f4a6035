"""From the lines that ran to the statements that did, and why each of the others did not."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from torchrepro.evidence.records import Coverage, Omission, Span, Unrun, merged
from torchrepro.source import work
from torchrepro.source.dodged import dodged_in
from torchrepro.source.names import used_names
from torchrepro.source.syntax import called
from torchrepro.text import one_line

_Why = Omission | Literal["spared"]
_Function = ast.FunctionDef | ast.AsyncFunctionDef

_FINDS_A_FAULT = re.compile(r"is(nan|inf)")
_FINDS_NO_FAULT = re.compile(r"(all|is)close|(array_)?equal|isfinite")
_ABOUT_A_RESULT = re.compile(
    r"\b(isnan|isinf|isfinite|allclose|isclose|equal|any|all|item|abs|max|sum|norm)\("
    r"|\.(shape|grad|dtype|device|size\()|[<>]=? -?\d+(\.\d|e)|\b(diff|err|mismatch)\w* [<>!=]"
)
_TWO_NAMES_COMPARED = re.compile(r"[a-z_]\w* [!=]= [a-z_]\w*")
_ONLY_MOVES = re.compile(r"([\w.]+ = )?[\w.]+\.(cuda|to)\([^()]*\)")
# A choice among equals, by name or by type, and not a switch that was left off.
_DISPATCH = re.compile(r"isinstance\(|== '|\.(find|startswith|endswith)\('|' in \w|\.training\b")
_FROM_OUTSIDE = re.compile(
    r"args?\b|argv|environ|getenv|version|platform|available|cuda|__name__ ="
)
_ABOUT_THE_MACHINE = re.compile(r"__name__|available|device_count|exists|isfile|isdir|platform")
_METHODS_THAT_WORK = ("__init__", "__call__", "__getitem__", "__iter__", "__next__")
_COMPILES_TEXT = re.compile(r"((torch\.)?jit\.)?script$|triton\.jit")
_RUNS_BACKWARD = re.compile(r"backward|grad|grad(grad)?check|jacobian|hessian|vjp")
_TAKES_A_HOOK = re.compile(r"register_\w*hook|then|add_done_callback|queue_callback")


@dataclass(frozen=True)
class Trace:
    """What the tracer saw of one file."""

    lines: Collection[int]
    partial: Collection[int] = ()  # some call or operator on these never ran
    is_main: bool = True  # a module that is imported may well be used only in part
    is_wanted_whole: bool = True  # or only one of its tests was asked for
    misses_hooks: bool = False  # they run on autograd's own threads, which cannot be traced


def coverage_of(tree: ast.Module, trace: Trace) -> Coverage:
    survey = _Survey(tree, trace)
    survey.visit(tree.body, None)
    return Coverage(ran=merged(survey.ran), spared=merged(survey.spared), unrun=tuple(survey.unrun))


def _span_of(statement: ast.stmt) -> Span:
    """Of a block, only its heading."""
    first = min(each.lineno for each in [statement, *getattr(statement, "decorator_list", ())])
    below = [each[0].lineno - 1 for each in _blocks_in(statement)]
    return first, max(min(below), statement.lineno) if below else statement.end_lineno or first


@dataclass
class _Survey:
    tree: ast.Module
    trace: Trace
    ran: list[Span] = field(default_factory=list)
    spared: list[Span] = field(default_factory=list)
    unrun: list[Unrun] = field(default_factory=list)

    def visit(self, block: Sequence[ast.stmt], why: _Why | None) -> None:
        """`why` is given for a block that was never entered."""
        for index, statement in enumerate(block):
            own = why or self._why_not_reached(block, index)
            self._note(statement, own)
            for inner in _blocks_in(statement):
                self.visit(inner, self._why_not_entered(statement, inner, own))

    def _why_not_reached(self, block: Sequence[ast.stmt], index: int) -> _Why | None:
        """Of one statement, in a block that was entered."""
        if self._has_run(block[index]) or _emits_nothing(block[index]):
            return None
        if self._gives_up(block) and all(map(work.only_talks, block[index:])):
            return "spared"
        return "skipped" if self.trace.is_main else "bypassed"

    def _note(self, statement: ast.stmt, why: _Why | None) -> None:
        span = _span_of(statement)
        if why is None:
            self.ran.append(span)
            if self._ran_in_part(statement, span):
                why = "untraced" if self._registers_a_hook(statement) else "partly"
        if why == "spared":
            self.spared.append(span)
        elif why and (work.does_work(statement) or statement in self._dodged):
            code = one_line(ast.unparse(statement).partition("\n")[0], 60)
            self.unrun.append(Unrun(lines=span, why=why, code="" if self._has(why) else code))

    def _has(self, why: _Why) -> bool:
        return any(each.why == why for each in self.unrun)

    def _why_not_entered(
        self, owner: ast.stmt, block: Sequence[ast.stmt], outer: _Why | None
    ) -> _Why | None:
        if outer is None and self._was_entered(owner, block):
            return None
        if isinstance(owner, _Function):
            return outer or self._why_never_called(owner)
        if outer == "spared" or any(block is each.body for each in getattr(owner, "handlers", ())):
            return "spared" if outer in (None, "spared") else "optional"
        is_a_branch = isinstance(owner, ast.If | ast.Match) or block is getattr(owner, "orelse", 0)
        if is_a_branch and self._only_follows_a_failure(owner, block):
            return "spared" if outer is None else "optional"
        if outer or not is_a_branch or isinstance(owner, ast.Try):
            return outer or "bypassed"
        return self._why_not_taken(owner, block)

    def _why_not_taken(self, owner: ast.stmt, block: Sequence[ast.stmt]) -> _Why:
        test = ast.unparse(owner.test) if isinstance(owner, ast.If) else ""
        only_moves = all(_ONLY_MOVES.fullmatch(ast.unparse(e)) or work.only_talks(e) for e in block)
        if not self.trace.is_main or ("cuda.is_available()" in test and only_moves):
            return "optional"
        others = (
            n for arm in self._arms_beside(owner) for each in arm for n in _statements_in(each)
        )
        if any(self._has_run(each) and _works_itself(each) for each in others):
            is_a_dispatch = _DISPATCH.search(test) and not _FROM_OUTSIDE.search(test)
            return "optional" if is_a_dispatch and self._is_in_a_function(owner) else "alternative"
        is_a_remark = all(map(work.only_talks, block)) and not _FROM_OUTSIDE.search(test)
        if is_a_remark or _is_about_a_result(test):
            return "conditional"
        return "skipped" if _ABOUT_THE_MACHINE.search(test) else "bypassed"

    def _arms_beside(self, owner: ast.stmt) -> list[list[ast.stmt]]:
        """Its own, and those of the `if` of which it is an `elif`."""
        chain = (e for e in ast.walk(self.tree) if isinstance(e, ast.If) and e.orelse == [owner])
        above = [arm for each in chain for arm in self._arms_beside(each)]
        return [*above, *(arm for arm in _blocks_in(owner) if self._was_entered(owner, arm))]

    def _is_in_a_function(self, statement: ast.stmt) -> bool:
        return any(e.lineno < statement.lineno <= (e.end_lineno or 0) for e in self._functions)

    def _why_never_called(self, function: _Function) -> _Why | None:
        name = function.name
        if name in self._hooks and self.trace.is_main:
            return "untraced"
        if name in self._diagnostics:
            return "spared"
        is_a_protocol = name.startswith("__") and name not in _METHODS_THAT_WORK
        is_wanted = self.trace.is_main and self.trace.is_wanted_whole
        if not is_wanted or is_a_protocol or name == "extra_repr":
            return "optional"
        return "bypassed" if any(map(work.does_work, self.tree.body)) else "skipped"

    def _only_follows_a_failure(self, owner: ast.stmt, block: Sequence[ast.stmt]) -> bool:
        if self._gives_up(block):
            return True
        if not isinstance(owner, ast.If):
            return False
        is_talk = all(map(work.only_talks, block))
        if is_talk and _is_about_a_result(ast.unparse(owner.test)):
            return True
        return _is_true_on_a_fault(owner.test) is (block is owner.body)

    def _gives_up(self, block: Sequence[ast.stmt]) -> bool:
        return work.gives_up(block, self._failing_helpers)

    def _has_run(self, statement: ast.stmt) -> bool:
        lines = range(_span_of(statement)[0], (statement.end_lineno or statement.lineno) + 1)
        return any(line in self._lines for line in lines)

    def _was_entered(self, owner: ast.stmt, block: Sequence[ast.stmt]) -> bool:
        first = block[0].lineno
        if first in _ends_of_parts(owner):
            return first in self._lines and first not in self.trace.partial
        return any(map(self._has_run, block))

    def _ran_in_part(self, statement: ast.stmt, span: Span) -> bool:
        if statement in self._dodged:
            return True
        is_partial = any(line in self.trace.partial for line in range(span[0], span[1] + 1))
        # pytest rewrites an assert, and adds calls that run only if it fails.
        is_rewritten = isinstance(statement, ast.Assert) and self._has_tests
        if not (is_partial and self.trace.is_main) or is_rewritten:
            return False
        return work.conditional_work(statement)

    def _registers_a_hook(self, statement: ast.stmt) -> bool:
        parts = (node for part in work.own_parts(statement) for node in ast.walk(part))
        return self._misses_backward and any(map(_takes_a_hook, parts))

    @cached_property
    def _lines(self) -> set[int]:
        """Without those of a function that was compiled from its text, and then never named."""
        named = _names_in(self.tree)
        unused = (
            each
            for each in self._functions
            if each.name not in named
            and any(_COMPILES_TEXT.match(ast.unparse(d)) for d in each.decorator_list)
        )
        bodies = (range(e.body[0].lineno, (e.end_lineno or 0) + 1) for e in unused)
        return {*self.trace.lines}.difference(*bodies)

    @cached_property
    def _dodged(self) -> set[ast.stmt]:
        return dodged_in(self.tree) if self.trace.is_main else set()

    @cached_property
    def _functions(self) -> list[_Function]:
        return [node for node in ast.walk(self.tree) if isinstance(node, _Function)]

    @cached_property
    def _has_tests(self) -> bool:
        return any(each.name.startswith("test") for each in self._functions)

    @cached_property
    def _failing_helpers(self) -> set[str]:
        """Functions that only say what went wrong and fail."""
        return {
            each.name
            for each in self._functions
            if work.gives_up(each.body) and all(map(work.only_talks, each.body))
        }

    @cached_property
    def _diagnostics(self) -> set[str]:
        """Functions that are named only where something has failed."""
        blocks = [
            block
            for owner in ast.walk(self.tree)
            if isinstance(owner, ast.If | ast.ExceptHandler)
            for block in filter(None, (owner.body, getattr(owner, "orelse", None)))
            if not isinstance(owner, ast.If) or self._only_follows_a_failure(owner, block)
        ]
        within = {node for block in blocks for each in block for node in ast.walk(each)}
        names = [node for node in ast.walk(self.tree) if isinstance(node, ast.Name)]
        elsewhere = {each.id for each in names if each not in within}
        return ({each.id for each in names} - elsewhere) | self._failing_helpers

    @cached_property
    def _calls_made(self) -> list[ast.Call]:
        calls = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        lines = self.trace.lines
        return [
            c for c in calls if any(n in lines for n in range(c.lineno, (c.end_lineno or 0) + 1))
        ]

    @cached_property
    def _misses_backward(self) -> bool:
        names = map(called, self._calls_made)
        ran_backward = not self.trace.is_main or any(map(_RUNS_BACKWARD.fullmatch, names))
        return self.trace.misses_hooks and ran_backward

    @cached_property
    def _hooks(self) -> set[str]:
        """The functions that a backward pass may have called out of the tracer's sight."""
        if not self._misses_backward:
            return set()
        names = set[str]().union(*map(_names_in, filter(_takes_a_hook, self._calls_made)))
        size = 0
        while size != len(names):
            size = len(names)
            names = names.union(*(_names_in(e) for e in self._functions if e.name in names))
        return names


def _is_about_a_result(test: str) -> bool:
    is_a_comparison = _TWO_NAMES_COMPARED.fullmatch(test) and not _FROM_OUTSIDE.search(test)
    return bool(is_a_comparison or _ABOUT_A_RESULT.search(test))


def _works_itself(statement: ast.stmt) -> bool:
    """A condition that was tested is no way of doing the work."""
    return not isinstance(statement, ast.If) and work.does_work(statement)


def _takes_a_hook(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(_TAKES_A_HOOK.fullmatch(called(node)))


def _names_in(node: ast.AST) -> set[str]:
    attributes = (each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute))
    return {*used_names(node), *attributes}


def _is_true_on_a_fault(test: ast.expr) -> bool | None:
    """None when it is no check of values."""
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=inner):
            return None if (found := _is_true_on_a_fault(inner)) is None else not found
        case ast.BoolOp(values=parts):
            senses = {*map(_is_true_on_a_fault, parts)}
            return senses.pop() if len(senses) == 1 else None
        case ast.Call() if _FINDS_A_FAULT.fullmatch(called(test)):
            return True
        case ast.Call() if _FINDS_NO_FAULT.fullmatch(called(test)):
            return False
        case ast.Call(args=[inner]) | ast.Call(func=ast.Attribute(value=inner)) if called(test) in (
            "any",
            "all",
            "item",
            "bool",
        ):
            return _is_true_on_a_fault(inner)
    return None


def _blocks_in(statement: ast.stmt) -> list[list[ast.stmt]]:
    inner = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    others = (getattr(statement, name, []) for name in ("orelse", "finalbody"))
    blocks = [getattr(statement, "body", []), *(each.body for each in inner), *others]
    return [*filter(None, blocks)]


def _statements_in(statement: ast.stmt) -> Iterator[ast.stmt]:
    return (node for node in ast.walk(statement) if isinstance(node, ast.stmt))


def _emits_nothing(statement: ast.stmt) -> bool:
    """Python compiles these to no instruction of their own, so no line is reported."""
    match statement:
        case ast.Expr(value=ast.Constant()) | ast.AnnAssign(value=None):
            return True
        case ast.If(test=ast.Constant()) | ast.While(test=ast.Constant()):
            return True
    return isinstance(statement, ast.Pass | ast.Global | ast.Nonlocal)


def _ends_of_parts(statement: ast.stmt) -> set[int]:
    return {statement.lineno, *(getattr(e, "end_lineno", 0) for e in work.own_parts(statement))}
