"""The edits and the search of `shrink`, with Python itself as the test."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchrepro.probing.forks import modules_to_preload
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.reproducers.script import RANK_LAUNCHER
from torchrepro.shrinking import edits
from torchrepro.shrinking.drafts import Draft
from torchrepro.shrinking.reduction import feeding, reductions

EDITORS = [edits.statements, edits.blocks, edits.arguments, edits.imports]


def divides_by_zero(draft):
    try:
        exec(draft.source, {"__name__": "__main__", "print": lambda *words: None})
    except Exception as error:
        return isinstance(error, ZeroDivisionError)
    return False


def shrunk(text, holds=divides_by_zero, protected=()):
    draft = Draft.of(textwrap.dedent(text).lstrip("\n").encode())
    *_, last = draft, *reductions(draft, EDITORS, holds, protected)
    return last


@pytest.mark.parametrize(
    ("text", "smallest"),
    [
        (
            "a = 1\nb = 0  # none\n# about c\nc = 2\nprint(c)\na / b\n",
            "a = 1\nb = 0  # none\na / b\n",
        ),
        ("a = 1; b = 2; c = 0; d = 4\n1 / c\n", "c = 0\n1 / c\n"),
        (
            "import os, math\nimport sys\n1 / math.floor(0.5)\n",
            "import math\n1 / math.floor(0.5)\n",
        ),
        ("for i in range(3):\n    if True:\n        1 / 0\n    else:\n        pass\n", "1 / 0\n"),
        ("if False:\n    pass\nelif False:\n    pass\nelse:\n    1 / 0\n", "1 / 0\n"),
        ("try:\n    x = 1 / 0\nfinally:\n    print('é')\n", "x = 1 / 0\n"),
        (
            "def main():\n    z = 0\n    1 / z\n\n\nif __name__ == '__main__':\n    main()\n",
            "z = 0\n1 / z\n",
        ),
        ("y = 1 / int('0'.strip().lower(), base=10)", "y = 1 / int()"),
        (
            "def f(a, b=2):\n    return 1 / a\nprint(f(0, b=3))\n",
            "def f(a):\n    return 1 / a\nf(0)\n",
        ),
        ("a, b, c = 1, 0, 2\n1 / b\n", "b = 0\n1 / b\n"),
        ("# torchrun a.py\nx = 1\n1 / 0\n", "# torchrun a.py\n1 / 0\n"),
    ],
)
def test_what_is_left_is_the_authors_own_text(text, smallest):
    assert shrunk(text).source.decode() == smallest


def test_a_statement_is_followed_to_its_new_line():
    text = "a = 1\nb = 2\nif a:\n    c = divmod(\n        1, 0)\n"
    original, last = Draft.of(text.encode()), shrunk(text)
    assert last.source == b"divmod(\n    1, 0)\n"
    assert (last.lines_from(original, 4, 5), last.lines_from(original, 2, 2)) == ((1, 2), None)


def test_what_feeds_a_scripts_own_check_can_be_protected():
    text = "a = [1]\nb = [1]\nc = len(a)\na.append(2)\nprint(a)\nif a != b:\n    1 / 0\n"
    kept = shrunk(text, protected=feeding(Draft.of(text.encode()), [7]))
    assert kept.source == b"a = [1]\nb = [1]\na.append(2)\nif a != b:\n    1 / 0\n"


STATEMENTS = [
    *("a = a + 1", "b = [a, 2]; c = 'é'", "print(a, {'k': b})", "# a remark", "", "import os"),
    *("if a:\n    b = 1\nelse:\n    b = 2", "for i in (1, 2): a += i", "s = '''x\n\n\n\n  y'''"),
    *("@staticmethod\ndef f(x=1):\n    return (x\n        + a)", "class K:\n    'doc'\n    n = 1"),
]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(STATEMENTS), max_size=8), st.integers(0, 8))
def test_every_draft_that_is_tried_is_valid_and_the_padding_goes(padding, position):
    def holds(draft):
        assert draft.is_valid
        return divides_by_zero(draft)

    lines = ["a = b = 1", *padding[:position], "1 / 0", *padding[position:]]
    last = shrunk("\n".join(lines) + "\n", holds)
    assert len(last.tree.body) == 1


@pytest.mark.parametrize(
    ("text", "launcher", "modules"),
    [
        ('"""Doc."""\nimport os, torch\nx = 1\nimport numpy', (), ["os", "torch"]),
        ("from torch import nn\nimport helper\nimport numpy", (), ["torch", "torch.nn"]),
        ("import os\nos.environ['A'] = '1'\nimport torch", (), []),
        ("import torch", (*RANK_LAUNCHER, "2", "variable"), ["torch", "torch.distributed.run"]),
        ("import torch", (*RANK_LAUNCHER, "2", "variable", "-m", "torchrepro_tests", ""), []),
        ("import torch", ("-m", "torchrepro_tests", ""), []),
    ],
)
def test_imports_are_shared_only_where_nothing_comes_before_them(text, launcher, modules):
    files = {"a.py": text.encode(), "helper.py": b""}
    assert (
        modules_to_preload(Reproducer("a.py", (), files, frozenset(), launcher=launcher)) == modules
    )
