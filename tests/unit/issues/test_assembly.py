"""Which of a report's code becomes its script."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from issue_texts import CODE, FENCED, TRACEBACK, indented, likeliest, lines_of, read

from torchrepro.errors import UsageError
from torchrepro.issues.reproducer import reproducer_of
from torchrepro.reproducers.reproducer import Invocation
from torchrepro.verdicts.signatures import Signature


@pytest.mark.parametrize(
    "text",
    [
        FENCED,
        f"```\n{CODE}```",
        f"~~~py\n{CODE}~~~",
        f"```python\n{CODE}",
        f"```python\n{CODE.rstrip()}```\n\nThanks",
        f"Here it is: ```python\n{CODE}```",
        f"```{CODE}```",
        f"`{CODE.rstrip()}`",
        f"Steps:\n\n{indented(CODE, '    ')}\nThanks",
        f"Steps to reproduce the behavior:\n{CODE}\nThanks a lot",
        f"1. Run this:\n\n{indented(FENCED, '   ')}\n2. See the error",
        f"1. ```python\n{indented(CODE + '```', '   ')}",
        indented(FENCED, "> "),
        f"<details><summary>Code</summary>\n{FENCED}</details>",
        f"<pre><code>{CODE}</code></pre>",
        f"<!-- A sample:\n```python\nimport torch\ntorch.zeros(1)\n```\n-->\n{FENCED}",
        f"```\n{indented(CODE, '>>> ')}```",
        indented(CODE, ">>> "),
        f'```\n$ python\nPython 3.8.5 (default)\nType "help" for more.\n{indented(CODE, ">>> ")}>>> exit()\n```',
        "```\nIn [1]: import torch\n\nIn [2]: x = torch.ones(2)\n   ...: x.add_(x.long())\n```",
        f"```console\n$ cat a.py\n{CODE}$ python a.py\n{TRACEBACK}```",
        f"```sh\npython - <<'EOF'\n{CODE}EOF\n```",
        '```\n$ python -c "import torch; x = torch.ones(2); x.add_(x.long())"\n```',
        f"```python\n{CODE}\n{TRACEBACK}```",
        f"```python\n!nvidia-smi\n%matplotlib inline\n{CODE}```",
        f"```python\nimport torch\n{indented(CODE[13:], '    ')}```",
        FENCED.replace("x = ", "x\xa0=\xa0"),
        "```python\nimport torch\n```\nThen\n```python\nx = torch.ones(2)\n```\nand\n```python\nx.add_(x.long())\n```",
        "```python\nx = torch.ones(2)\nx.add_(x.long())\n```",
    ],
)
def test_code_is_found_however_it_is_marked(text):
    script = likeliest(f"{text}\n\nIt fails with `RuntimeError: something went wrong here`").code
    assert [each for each in script.split("\n") if each and each[0] != "#"] == CODE.splitlines()


@pytest.mark.parametrize(
    "other",
    [
        "As a workaround:\n```python\nx.add_(x.float())\n```",
        "### Workaround\n```python\nimport torch\ntorch.ones(2).add_(1.0)\n```",
        "This works fine:\n```python\nimport torch\ny = torch.ones(2)\ny.add_(y)\n```",
        "With floats there is no error:\n```python\nimport torch\ny = torch.ones(2)\ny.add_(y)\n```",
        "It comes from here:\n```python\nif self.training:\n    return torch.add(a, b)\n```",
        "In torch/nn/functional.py:\n```python\nout = torch.add(weight, other)\n```",
        "It prints\n```python\ntensor([1., 2.])\ntorch.Size([2])\n```",
        '```cpp\nTORCH_CHECK(a == b, "no");\n```',
        "```\nwget https://example.org/collect_env.py\n# Check it first.\npython collect_env.py\n```",
        "My model has\n```python\nloss = criterion(model(batch), target)\n```",
    ],
)
@pytest.mark.parametrize("order", ["{code}\n## More\n{other}", "{other}\n## To Reproduce\n{code}"])
def test_other_blocks_are_left_out(other, order):
    text = order.format(code=f"{FENCED}```\n{TRACEBACK}```\n", other=other)
    assert likeliest(text).code == CODE


def test_a_failing_block_takes_its_setup_from_one_that_works():
    report = likeliest(
        "This works:\n```python\nimport torch\nm = nn.Linear(2, 2)\nm.half()\nprint(m.weight)\n```\n"
        "But this fails:\n```python\nm(torch.ones(2))\n```\n```\nRuntimeError: no half here at all\n```"
    )
    assert lines_of(report) == [
        *("from torch import nn", "import torch", "m = nn.Linear(2, 2)", "m.half()"),
        "m(torch.ones(2))",
    ]


def test_a_script_said_to_work_on_another_release_is_still_the_script():
    assert likeliest(f"This worked in 1.4.0:\n{FENCED}On 1.5.0:\n```\n{TRACEBACK}```").code == CODE


def test_a_named_block_becomes_the_module_that_another_imports():
    report = likeliest(
        "`net.py`:\n```python\nclass Net(nn.Module):\n    pass\n```\n"
        "`main.py`:\n```python\nfrom net import Net\nNet()()\n```"
    )
    assert "from torch import nn" in report.modules["net.py"]
    assert {*reproducer_of(report, Invocation()).files} == {"bug.py", "net.py"}


def test_missing_imports_are_supplied_and_said():
    report = likeliest(
        "```python\ny = F.relu(nn.Linear(1, 1)(torch.tensor(np.ones(1))))\ntorchvision.ops\n```"
    )
    assert {*lines_of(report)[:5]} == {
        *("import torch", "import torchvision", "import numpy as np", "from torch import nn"),
        "import torch.nn.functional as F",
    }
    assert "import numpy as np" in report.remarks[0]


def test_a_session_prints_what_it_showed_and_drops_its_slips():
    report = likeliest(
        "```\n>>> import torch\n>>> torch.__version__\n'1.6.0'\n>>> def f(x):\n...     return x.sum()\n...\n"
        ">>> g(1)\nTraceback (most recent call last):\nNameError: name 'g' is not defined\n"
        ">>> f(torch.ones(2,\n      3))\ntensor(7.)\n```"
    )
    assert lines_of(report) == [
        *("import torch", "def f(x):", "    return x.sum()"),
        *("print(repr(f(torch.ones(2,", "      3))))"),
    ]


def test_the_command_beside_the_code_gives_its_launcher_and_variables():
    report = likeliest(
        f"{FENCED}Run it with\n```sh\nexport A=1\nB=2 torchrun --nproc-per-node 4 x/repro.py --n 5 | tee log\n```"
    )
    script = reproducer_of(report, Invocation())
    assert (script.launcher[2], script.env, script.args) == (
        "4",
        {"A": "1", "B": "2"},
        ("--n", "5"),
    )


@pytest.mark.parametrize("text", [f"It fails.\n```\n{TRACEBACK}```", ""])
def test_a_report_without_code_says_what_to_ask(text):
    with pytest.raises(UsageError, match=r"no Python code.*Ask its author.*--script"):
        read(text)


@pytest.mark.parametrize(
    ("code", "lacks"),
    [
        ("out = model(batch)", "uses batch, model without defining"),
        ("out = Net()(torch.ones(1))", "uses Net without defining"),
        ("import torch\ndef f(x):\n    return x + 1", "never calls it"),
        ("import torch\nx = torch.ones(2\nprint(x)", "not valid Python at `x = torch"),
        ("import torch\ndef f(x):\nreturn x\nf(1)", "not valid Python"),
    ],
)
def test_unfinished_code_says_what_it_lacks(code, lacks):
    report = read(f"```python\n{code}\n```")
    assert lacks in report.candidates[0].lacks and not report.can_be_run(report.candidates[0])


@pytest.mark.parametrize(
    ("code", "line"),
    [
        (
            "x = torch.ones(2)\n# x.flip(3)  # uncomment to see it",
            "x.flip(3)  # uncomment to see it",
        ),
        ("def check():\n    torch.ones(2).flip(3)", "check()"),
        ("def test_it(self):\n    self.assertTrue(torch.ones(1))", "test_it(self)"),
        ("self.assertEqual(torch.ones(1, dtype=dtype), 1)", "self = TestCase()"),
        ("import torch; torch.ones(2).flip(3)", "import torch; torch.ones(2).flip(3)"),
        ("torch.ones(2).to(device)", 'device = "cpu"'),
        ("optimizer.zero_grad()\noptimizer.step()", "    optimizer.step()"),
        ("torch.ones(batch_size).flip(3)", "batch_size = 2  # a guess"),
    ],
)
def test_what_its_author_left_out_is_tried(code, line):
    report = read(f"```python\n{code}\n```\n```\n{TRACEBACK}```")
    assert any(line in lines_of(each) and report.can_be_run(each) for each in report.candidates)


def test_a_setting_that_was_commented_out_replaces_the_one_that_works():
    code = "# kind = torch.half\nkind = torch.float\ntorch.ones(1, dtype=kind).sin()"
    lines = lines_of(read(f"```python\n{code}\n```\n```\n{TRACEBACK}```").candidates[1])
    assert lines.index("kind = torch.half") > lines.index("kind = torch.float")


def test_a_name_that_the_report_spells_out_is_imported():
    text = "`torch.nn.utils.rnn.pad_sequence` fails.\n```python\npad_sequence([torch.ones(1)])\n```"
    assert "from torch.nn.utils.rnn import pad_sequence" in lines_of(likeliest(text))


def test_output_that_is_indented_under_a_long_statement_is_no_code():
    report = read("```\ny = torch.ones(\n    2\n  )\n   AttributeError: no ones here at all\n```")
    assert not report.candidates[0].lacks and "no ones" in report.complaint.words


PIECES = [
    *(CODE, TRACEBACK, "```", "```python", "\n", "\n\n", ">>> ", "... ", "    ", "$ ", "# ", "`"),
    *("(", '"""', "python -c '", "pip install ", "RuntimeError:", "def f():", "@", "1.4.0 works"),
    *("<pre>", "</pre>", "<!--", "In [1]: ", "%time ", "tensor([1])", "\\", "\ud800", "é", "x.py"),
]


@settings(max_examples=100)
@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_any_text_gives_valid_python_or_a_refusal(pieces):
    try:
        report = read("".join(pieces))
    except UsageError:
        return
    for each in report.candidates:
        compile(each.code, "bug.py", "exec", 1024)  # only parsed
    Signature(report.complaint.patterns if report.complaint else ())


def test_a_block_for_each_rank_becomes_one_launched_script():
    blocks = (
        f"```python\nimport torch\ntorch.distributed.init_process_group('gloo', rank={n}, world_size=2)\n```"
        for n in range(2)
    )
    script = reproducer_of(likeliest("\n\n".join(blocks)), Invocation())
    assert script.text.count("init_process_group") == 2
    assert "2" in script.inferred["launcher"]
