"""Telling a change that only adds or removes a check from one that alters what is computed."""

import ast
import re

from torchrepro.source.syntax import called, parsed, syntax_tree

_ABOUT_A_CHECK = re.compile(r"valid|check(?!point)|verif|assert|strict", re.IGNORECASE)


def differ_only_in_checks(one: str, other: str) -> bool:
    if None in (parsed(one), parsed(other)):
        return False
    before, after = (_WithoutChecks().generic_visit(syntax_tree(each)) for each in (one, other))
    return ast.dump(before) == ast.dump(after)


class _WithoutChecks(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST | None:
        node = self.generic_visit(node)
        return None if _is_a_check(node) else node


def _is_a_check(node: ast.AST) -> bool:
    """Its inner checks are gone already."""
    match node:
        case ast.If(body=[], orelse=[]) | ast.For(body=[], orelse=[]):
            return True
        case ast.If(test=ast.Attribute(attr=name) | ast.Name(id=name), orelse=[]):
            return bool(_ABOUT_A_CHECK.search(name))
        case ast.Expr(value=ast.Call() as call):
            return bool(_ABOUT_A_CHECK.search(called(call)))
        case ast.Assign(targets=[target], value=ast.Constant() | ast.Name()):
            return bool(_ABOUT_A_CHECK.search(ast.unparse(target)))
        case ast.Expr(value=ast.Constant()):  # a docstring
            return True
    return isinstance(node, ast.Assert | ast.Raise | ast.Import | ast.ImportFrom)
