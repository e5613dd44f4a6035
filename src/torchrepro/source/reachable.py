"""The code that a run may reach: all but the functions and classes that nothing names."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

from torchrepro.source.syntax import text_of


def reachable_nodes(tree: ast.Module, named_elsewhere: Iterable[str] = ()) -> list[ast.AST]:
    """A test and whatever has a decorator are run without being named."""
    definitions: dict[str, list[ast.stmt]] = defaultdict(list)
    waiting = []
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) and not (
            node.decorator_list or _may_be_a_test(node)
        ):
            definitions[node.name].append(node)
        else:
            waiting.append(node)
    waiting += [node for name in named_elsewhere for node in definitions.pop(name, ())]
    reached: list[ast.AST] = []
    for statement in waiting:
        reached += ast.walk(statement)
        waiting += [node for name in names_in(statement) for node in definitions.pop(name, ())]
    return reached


def names_in(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.alias):
            yield node.name
        elif name := getattr(node, "id", None) or getattr(node, "attr", None) or text_of(node):
            yield name


def _may_be_a_test(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
    words = [node.name, *map(ast.unparse, getattr(node, "bases", ()))]
    return any("test" in word.lower() or word.lower().startswith("setup") for word in words)
