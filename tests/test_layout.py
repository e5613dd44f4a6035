import ast
import re

from conftest import ROOT

from torchrepro.resources import PACKAGE


def test_imports_go_one_way_as_the_architecture_page_orders_them():
    page = (ROOT / "docs/architecture.md").read_text()
    order = re.findall(r"^\| `(\w+)/`", page.partition("## A probe")[0], re.MULTILINE)
    assert {*order} == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0]
        used = set(re.findall(r"(?:from|import) torchrepro\.(\w+)", path.read_text())) & {*order}
        allowed = order[: order.index(own) + 1] if own in order[:-1] else []
        assert used <= {*allowed} or path.name == "__main__.py", path


def test_what_runs_in_a_stack_is_python_3_6():
    folders = (PACKAGE / "inside", ROOT / "labs", ROOT / "examples", ROOT / "scripts/conformance")
    for path in (path for folder in folders for path in folder.rglob("*.py")):
        assert ast.parse(path.read_text(), feature_version=(3, 6)).body, path
