"""Notebooks, as Jupyter would read them."""

import json
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchrepro.errors import UsageError
from torchrepro.reproducers.kinds import load_reproducer
from torchrepro.reproducers.reproducer import Invocation
from torchrepro.source.syntax import parsed


def load(folder, *cells):
    listed = [{"cell_type": "code", "source": each} for each in cells]
    (folder / "n.ipynb").write_text(json.dumps({"cells": listed}))
    return load_reproducer(folder / "n.ipynb", Invocation())


@pytest.mark.parametrize(
    ("line", "installs", "command"),
    [
        (
            "!pip install -q torch==1.4.0 && python train.py",
            "torch==1.4.0",
            "true && python train.py",
        ),
        ("!pip uninstall -y torch && pip install torch==1.4.0", "torch==1.4.0", None),
        ("!pip install a b; pip uninstall -y a", "b", None),
        (
            "!python a.py; pip -q install 'b>=1; os_name==\"posix\"' 2>&1 | tail",
            'b>=1; os_name == "posix"',
            "python a.py; true | tail",
        ),
        ('!pip install "a >= 0.3" 2> log', "a>=0.3", None),
        ("%time !nvcc -o a a.cu", "", "nvcc -o a a.cu"),
        ("!pip install a || pip install b", "a", None),
        ("%pip install a > /dev/null  # and b", "a", None),
        ("!cat data | python train.py", "", "cat data | python train.py"),
        ("!pip list | grep torch && nvidia-smi", "", None),
    ],
)
def test_every_part_of_a_shell_line_is_carried_out(tmp_path, line, installs, command):
    script = load(tmp_path, line)
    assert script.installs.as_text() == installs
    assert f"system({command!r})" in script.text if command else "system" not in script.text


def test_shell_code_sees_what_it_would_in_jupyter(tmp_path, capfd):
    cells = [
        "n = 3\n!printf '%s ' {n + 1} $n '$n' {other} \"$UNSET_HERE\"",
        "%%bash\nexport A=1\npip install a\nprintenv A",
    ]
    script = load(tmp_path, *cells)
    subprocess.run([sys.executable, "-c", script.text], check=True)
    assert capfd.readouterr().out.split() == ["4", "3", "$n", "{other}", "0", "1"]
    assert script.installs.packages == ["a"]


@pytest.mark.parametrize("line", ["!bash -c 'pip install a'", "!pip download a && ls"])
def test_a_part_that_cannot_be_carried_out_is_refused(tmp_path, line):
    with pytest.raises(UsageError, match="code cell 2: `"):
        load(tmp_path, "import torch", line)


@pytest.mark.parametrize(
    ("cell", "code"),
    [
        ("torch.add?\n??torch.add", "pass\npass"),
        ("%%capture\n%%time\nimport torch", "import torch"),
        ("  import torch\n  x = 1", "import torch\nx = 1"),
        ('!ls\ns = """\n!important\n%d\n"""', 'pass\ns = """\n!important\n%d\n"""'),
        ("!ls\nx = (5\n%two)", "pass\nx = (5\n%two)"),
    ],
)
def test_a_cell_becomes_the_python_that_jupyter_runs(tmp_path, cell, code):
    assert load(tmp_path, cell).text == f"# Cell 1\n{code}\n" and parsed(code)


PIECES = [
    *(
        "import torch",
        "x = 1",
        "\n",
        "  ",
        "!",
        "%",
        "%%",
        "pip install ",
        "a",
        "-r ",
        "&&",
        "||",
        ";",
    ),
    *(
        "time",
        "bash",
        "writefile ",
        "env ",
        "cd ",
        "?",
        '"""',
        "'",
        "(",
        "\\",
        "#",
        "\0",
        "\ud800",
        "é",
    ),
]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=10).map("".join), max_size=3))
def test_any_cells_give_a_script_or_a_refusal(tmp_path_factory, cells):
    with suppress(UsageError):
        assert load(tmp_path_factory.getbasetemp(), *cells).text.count("# Cell ") == len(cells)


JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["code", "x = 1"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["cells", "cell_type", "source"]), inner)
    ),
)


@given(JSON.map(json.dumps) | st.text())
def test_any_text_gives_a_notebook_or_a_refusal(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "any.ipynb").write_text(text)
    with suppress(UsageError):
        assert load_reproducer(path, Invocation()).name == "any.py"
