"""The tests that a file defines, and whether anything in it runs them."""

import ast
import re
from functools import lru_cache

from torchrepro.source.syntax import parsed, tree_of

_TEST_RUNNERS = re.compile(
    rb"(unittest|pytest|absltest)\.main|run_tests|TestRunner|globals\(\)|locals\(\)|import main\b"
)


@lru_cache(maxsize=256)
def tests_never_run(source: bytes) -> list[str]:
    """Those of a file that neither calls any of its tests nor starts a test runner."""
    tree = parsed(source)
    if tree is None:  # perhaps for a newer Python than ours
        tests = re.findall(
            r"^(?:def (?=test_)|class (?=Test))(\w+)", source.decode("latin-1"), re.M
        )
        return [] if b"__main__" in source or _TEST_RUNNERS.search(source) else tests
    if not (tests := [name for node in tree.body if (name := _test_name(node))]):
        return []
    does_work = any(
        isinstance(node, ast.Assert | ast.For | ast.With | ast.If)
        or isinstance(getattr(node, "value", None), ast.Call)
        for node in tree.body
    )
    if does_work and b"pytest" not in source:  # then one with arguments is an evaluation loop
        helpers = {n.name for n in tree.body if isinstance(n, ast.FunctionDef) and n.args.args}
        tests = [name for name in tests if name not in helpers]
    bases = {base for node in tree.body for base in getattr(node, "bases", ())}
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in bases}
    return [] if used & {*tests} or _TEST_RUNNERS.search(source) else tests


def defined_tests(source: bytes) -> list[str]:
    """As pytest names them. Empty when some are made or inherited, and so cannot be listed."""
    found = []
    for node in tree_of(source).body:
        if isinstance(node, ast.ClassDef):
            if any("TestCase" not in ast.unparse(base) for base in node.bases) and _test_name(node):
                return []
            methods = (each.name for each in node.body if isinstance(each, ast.FunctionDef))
            found += [node.name, *(f"{node.name}::{name}" for name in methods)]
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            found.append(node.name)
    return [] if b"instantiate_" in source else found


def _test_name(node: ast.stmt) -> str | None:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        # An evaluation loop is often called test(model, loader).
        is_test = node.name.startswith("test_") or (node.name == "test" and not node.args.args)
        return node.name if is_test else None
    if isinstance(node, ast.ClassDef):
        is_suite = node.name.startswith("Test") or "TestCase" in " ".join(map(ast.dump, node.bases))
        methods = (each.name for each in node.body if isinstance(each, ast.FunctionDef))
        return node.name if is_suite and any(name.startswith("test") for name in methods) else None
    return None
