"""The rules of docs/architecture.md that import-linter cannot hold."""

import ast
import graphlib
import re

from conftest import ROOT

from torchrepro.verdicts.doubts import DoubtKind

SOURCE = ROOT / "src"
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in SOURCE.rglob("*.py")
    if "inside" not in path.parts
}


def own_imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module in MODULES:
            names = (f"{node.module}.{each.name}" for each in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_no_modules_import_each_other_in_a_circle_even_late_or_only_for_types():
    graph = {name: {*own_imports(tree)} for name, tree in MODULES.items()}
    assert len([*graphlib.TopologicalSorter(graph).static_order()]) == len(MODULES)


def test_our_own_modules_are_imported_late_only_at_the_three_boundaries():
    needs_the_docker_sdk = re.compile(
        r"torchrepro\.runners\.(base_image|card_requests|container|engine|images)"
    )
    late = {
        (name, imported)
        for name, tree in MODULES.items()
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef) and not name.startswith("torchrepro.cli")
        for imported in own_imports(function)
        if not needs_the_docker_sdk.fullmatch(imported)
    }
    assert late == {("torchrepro.issues.reproducer", "torchrepro.issues.understanding")}


def test_only_the_judge_makes_a_judgement():
    makers = {
        name
        for name, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Judgement")
    }
    assert makers == {"torchrepro.verdicts.judge"}


def test_the_manual_explains_every_kind_of_doubt():
    page = (ROOT / "docs/verdicts.md").read_text()
    assert [kind for kind in DoubtKind if f"| `{kind}` |" not in page] == []
