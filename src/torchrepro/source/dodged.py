"""Statements that run, and may yet leave their work undone where no tracer can tell."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from torchrepro.source import work
from torchrepro.source.syntax import called

_ONLY_EVER_CALLED = re.compile(
    r"backward|step|update|zero_grad|train|eval|cuda|half|run|start|join|result|wait|main|[a-z]\w*_"
)
_LAZY = ("map", "filter", "starmap", "partial")
_ASKS_A_CACHE = re.compile(r" in |\b(exists|isfile|is_file|hasattr)\(| is (not )?None")
_LOOPS = ast.For | ast.While | ast.ListComp | ast.DictComp | ast.SetComp | ast.GeneratorExp


def dodged_in(tree: ast.Module) -> set[ast.stmt]:
    nodes = [*ast.walk(tree)]
    uncalled = (each for each in nodes if isinstance(each, ast.Expr) and _lacks_its_brackets(each))
    return {*uncalled, *_never_consumed(nodes), *_behind_a_cache(nodes)}


def _lacks_its_brackets(statement: ast.Expr) -> bool:
    """As in `loss.backward`, which calls nothing."""
    value = statement.value
    return isinstance(value, ast.Attribute) and bool(_ONLY_EVER_CALLED.fullmatch(value.attr))


def _never_consumed(nodes: list[ast.AST]) -> Iterator[ast.stmt]:
    """As in `map(torch.abs, masks)`, whose result is dropped or only printed."""
    printed = {
        argument
        for each in nodes
        if isinstance(each, ast.Call) and work.is_a_message(each)
        for argument in each.args
    }
    names = (each for each in nodes if isinstance(each, ast.Name) and each not in printed)
    used = {each.id for each in names if not isinstance(each.ctx, ast.Store)}
    for each in nodes:
        match each:
            case ast.Expr(value=ast.Call(func=ast.Name(id=function))) if function in _LAZY:
                yield each
            case ast.Assign([ast.Name(id=name)], ast.Call(func=ast.Name(id=function))):
                if function in _LAZY and name not in used:
                    yield each


def _behind_a_cache(nodes: list[ast.AST]) -> Iterator[ast.stmt]:
    """The work on an argument that a later call skips, by a key that is not that argument."""
    repeated = _called_with_several_arguments(nodes)
    for function in nodes:
        if isinstance(function, ast.FunctionDef) and function.name in repeated:
            for index, guard in enumerate(function.body):
                if isinstance(guard, ast.If) and _ASKS_A_CACHE.search(ast.unparse(guard.test)):
                    yield from _on_a_miss_alone(function, guard, function.body[index + 1 :])


def _on_a_miss_alone(
    function: ast.FunctionDef, guard: ast.If, after: list[ast.stmt]
) -> Iterator[ast.stmt]:
    returns_a_hit = isinstance(guard.body[-1], ast.Return) and guard.body[-1].value is not None
    on_a_miss = after if returns_a_hit else guard.body
    others = (each for each in function.body if each is not guard and each not in on_a_miss)
    always = [guard.test, *others, *guard.orelse, *(guard.body if returns_a_hit else ())]
    arguments = {each.arg for each in function.args.args} - {"self"}
    ignored = arguments - _used_whole(always)
    cache = _names_in(guard.test) - arguments
    answers_from_it = any(
        cache & _names_in(each) for each in always if isinstance(each, ast.Return)
    )
    for each in on_a_miss if answers_from_it else ():
        if work.does_work(each) and ignored & _names_in(each):
            yield each


def _used_whole(parts: list[ast.AST]) -> set[str]:
    """`x + 1` and `x.sum()` use x, where `x.shape` and `len(x)` only describe it."""
    nodes = [node for part in parts for node in ast.walk(part)]
    calls = [each for each in nodes if isinstance(each, ast.Call)]
    working = {each.func for each in calls if work.is_work(each)}
    described = {e.value for e in nodes if isinstance(e, ast.Attribute) and e not in working}
    described |= {a for each in calls if called(each) in ("len", "type") for a in each.args}
    return {each.id for each in nodes if isinstance(each, ast.Name) and each not in described}


def _called_with_several_arguments(nodes: list[ast.AST]) -> set[str]:
    looped = {inner for each in nodes if isinstance(each, _LOOPS) for inner in ast.walk(each)}
    arguments: defaultdict[str, set[str]] = defaultdict(set)
    calls = [each for each in nodes if isinstance(each, ast.Call) and each.args]
    for each in calls:
        arguments[called(each)].add(", ".join(map(ast.dump, each.args)))
    in_a_loop = {called(each) for each in calls if each in looped}
    return in_a_loop | {name for name, found in arguments.items() if len(found) > 1}


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
