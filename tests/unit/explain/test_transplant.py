import ast
import inspect
import subprocess
import textwrap

from torchrepro.explain.hunks import hunks_between
from torchrepro.explain.sources import Source, Tree
from torchrepro.explain.transplant import Transplant

BAD = '''
from __future__ import annotations
import os

class Box:
    def size(self):
        """Old words."""
        # an old comment
        return 1

    def name(self):
        return "box"
'''
GOOD = '''
from __future__ import annotations
from .extra import twice, unused
import os

def _offset():
    return os.getpid() * 0

class Box:
    def name(self):
        """It moved, and gained a docstring."""
        return "box"

    def _base(self):
        return 2

    def size(self):
        """New words,
        on two lines."""
        return twice(self._base()) + _offset()
'''


def tree(folder, files):
    for name, text in {"pkg/__init__.py": "", **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return Tree([folder])


def test_moves_docstrings_and_comments_make_no_hunks():
    hunks = hunks_between(Source("m.py", BAD), Source("m.py", GOOD))
    assert [hunk.definition for hunk in hunks] == ["Box.size", "Box._base"]


def test_a_source_keeps_only_its_outline_and_can_give_each_definition_whole():
    text = inspect.getsource(subprocess)
    source, whole = Source("m.py", text), ast.parse(text)
    statements = {ast.dump(node) for node in ast.walk(whole) if isinstance(node, ast.stmt)}

    assert {"Popen", "returncode"} <= source.attributes
    for definition in source.definitions.values():
        by_line = source.nodes_by_line(definition)
        node = next(
            each
            for each in by_line[definition.node.lineno - 1]
            if type(each) is type(definition.node)
        )
        assert ast.dump(node) in statements
    assert len([*ast.walk(source.tree)]) < len([*ast.walk(whole)]) / 4


def test_a_hunk_brings_its_helpers_imports_and_new_modules_and_the_patch_applies(tmp_path):
    bad = tree(tmp_path / "bad", {"pkg/m.py": BAD})
    good = tree(tmp_path / "good", {"pkg/m.py": GOOD, "pkg/extra.py": "twice = lambda x: 2 * x"})
    change = hunks_between(bad.source("pkg/m.py"), good.source("pkg/m.py"))[0]

    patch = Transplant(bad, good, [change], ["pkg/m.py"]).patch()

    assert "unused" not in patch
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=tmp_path / "bad", check=True)
    code = "from pkg.m import Box; print(Box().size())"
    assert subprocess.check_output(["python3", "-c", code], cwd=tmp_path / "bad") == b"4\n"

    undone = Transplant(good, bad, [change.reversed()], ["pkg/m.py"]).files["pkg/m.py"]
    assert "return 1" in undone and "New words" in undone


def test_a_decorator_brings_the_member_of_its_class_that_it_names(tmp_path):
    old = "class Box:\n    def size(self):\n        return 1\n"
    new = old.replace(
        "    def", "    def _twice(f):\n        return lambda s: 2 * f(s)\n\n    @_twice\n    def"
    )
    bad, good = (
        tree(tmp_path / "bad", {"pkg/m.py": old}),
        tree(tmp_path / "good", {"pkg/m.py": new}),
    )
    change = hunks_between(bad.source("pkg/m.py"), good.source("pkg/m.py"))[0]

    names = {}
    exec(Transplant(bad, good, [change], []).files["pkg/m.py"], names)

    assert names["Box"]().size() == 2


def test_paths_from_a_probe_cannot_leave_the_stack(tmp_path):
    (tmp_path / "secret.py").write_text("x = 1")
    sources = tree(tmp_path / "site", {})
    assert sources.source("../secret.py") is None
    assert sources.source(str(tmp_path / "secret.py")) is None
