"""Code that only defines things. In a bug report, that is no script to run."""

import ast
from functools import lru_cache

from torchrepro.source.syntax import parsed, text_of


@lru_cache(maxsize=256)
def why_nothing_runs(source: bytes) -> str | None:
    tree = parsed(source)
    if tree is None:
        return None
    if all(isinstance(node, ast.Expr) and text_of(node.value) for node in tree.body):
        return "the script holds no code"
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    only_defines = all(
        isinstance(node, ast.Import | ast.ImportFrom | ast.ClassDef | ast.FunctionDef)
        or (isinstance(node, ast.Expr | ast.Assign) and isinstance(node.value, ast.Constant))
        for node in tree.body
    )
    if functions and only_defines and not any(each.decorator_list for each in functions):
        return f"the script defines {functions[-1].name} and never calls it"
    return None
