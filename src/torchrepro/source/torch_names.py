"""The names of torch that a script uses."""

import ast
from collections.abc import Mapping

from torchrepro.source.syntax import tree_of


def imported_names(nodes: list[ast.AST]) -> dict[str, str]:
    """What each imported name stands for."""
    names: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            names |= {each.asname: each.name for each in node.names if each.asname}
        elif isinstance(node, ast.ImportFrom):
            names |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
    return names


def dotted(node: ast.expr, imported: Mapping[str, str]) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    root = imported.get(node.id, node.id) if isinstance(node, ast.Name) else ""
    return ".".join([root, *reversed(parts)])


def torch_names(source: bytes) -> set[str]:
    """In full. A method of anything else might be a tensor's, and is given as one."""
    nodes = list(ast.walk(tree_of(source)))
    imported = imported_names(nodes)
    modules = {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    names = {*modules, *imported.values()}
    names |= {dotted(node, imported) for node in nodes if isinstance(node, ast.Attribute)}
    packages = {name.partition(".")[0] for name in (*modules, *imported.values())}
    for node in nodes:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            owner = dotted(node.func.value, imported)
            if owner != "self" and owner.partition(".")[0] not in packages:
                names.add(f"torch.Tensor.{node.func.attr}")
    return {name for name in names if name.startswith("torch.") and not name.endswith("*")}
