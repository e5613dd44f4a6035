"""The reader, on the forms in which people write reports."""

import os
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchrepro.errors import UsageError
from torchrepro.evidence.records import Missing, Observation, Raised
from torchrepro.issues.origin import SIZE_LIMIT, IssueText
from torchrepro.issues.reproducer import reproducer_of
from torchrepro.issues.understanding import read_issue, understand
from torchrepro.progress import Progress
from torchrepro.reproducers.reproducer import Invocation
from torchrepro.reproducers.surroundings import is_withheld
from torchrepro.verdicts.signatures import Signature, derive

CODE = "import torch\nx = torch.ones(2)\nx.add_(x.long())\n"
FENCED = f"```python\n{CODE}```\n"
TRACEBACK = """\
Traceback (most recent call last):
  File "/home/me/a.py", line 3, in <module>
    x.add_(x.long())
RuntimeError: expected a float tensor of size 2 for the argument
"""


def read(text):
    return understand(IssueText("report", text))


def indented(text, margin):
    return textwrap.indent(text, margin, lambda line: True)


def lines_of(report):
    return [line for line in report.script.split("\n") if line]


def matches(report, kind="", message="", **seen):
    raised = Raised(type=kind, message=message, traceback=f"{kind}: {message}") if kind else None
    signature = Signature(report.complaint.patterns, derived=True)
    return bool(signature.shown_by(Observation(exception=raised, **({"exit_code": 1} | seen))))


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
    script = read(f"{text}\n\nIt fails with `RuntimeError: something went wrong here`").script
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
    assert read(text).script == CODE


def test_a_failing_block_takes_its_setup_from_one_that_works():
    report = read(
        "This works:\n```python\nimport torch\nm = nn.Linear(2, 2)\nm.half()\nprint(m.weight)\n```\n"
        "But this fails:\n```python\nm(torch.ones(2))\n```\n```\nRuntimeError: no half here at all\n```"
    )
    assert lines_of(report) == [
        *("from torch import nn", "import torch", "m = nn.Linear(2, 2)", "m.half()"),
        "m(torch.ones(2))",
    ]


def test_a_script_said_to_work_on_another_release_is_still_the_script():
    assert read(f"This worked in 1.4.0:\n{FENCED}On 1.5.0:\n```\n{TRACEBACK}```").script == CODE


def test_a_named_block_becomes_the_module_that_another_imports():
    report = read(
        "`net.py`:\n```python\nclass Net(nn.Module):\n    pass\n```\n"
        "`main.py`:\n```python\nfrom net import Net\nNet()()\n```"
    )
    assert "from torch import nn" in report.modules["net.py"]
    assert {*reproducer_of(report, Invocation()).files} == {"bug.py", "net.py"}


def test_missing_imports_are_supplied_and_said():
    report = read(
        "```python\ny = F.relu(nn.Linear(1, 1)(torch.tensor(np.ones(1))))\ntorchvision.ops\n```"
    )
    assert {*lines_of(report)[:5]} == {
        *("import torch", "import torchvision", "import numpy as np", "from torch import nn"),
        "import torch.nn.functional as F",
    }
    assert "import numpy as np" in report.remarks[0]


def test_a_session_prints_what_it_showed_and_drops_its_slips():
    report = read(
        "```\n>>> import torch\n>>> torch.__version__\n'1.6.0'\n>>> def f(x):\n...     return x.sum()\n...\n"
        ">>> g(1)\nTraceback (most recent call last):\nNameError: name 'g' is not defined\n"
        ">>> f(torch.ones(2,\n      3))\ntensor(7.)\n```"
    )
    assert lines_of(report) == [
        *("import torch", "def f(x):", "    return x.sum()"),
        *("print(repr(f(torch.ones(2,", "      3))))"),
    ]
    assert (report.output, report.versions.torch, report.complaint) == ("tensor(7.)", "1.6.0", None)


WORDS = "expected a float tensor of size 2 for the argument"


@pytest.mark.parametrize(
    "text",
    [
        f"```\n{TRACEBACK}```",
        f"Output:\n\n{indented(TRACEBACK, '    ')}",
        TRACEBACK,
        indented(TRACEBACK, "> "),
        f"<details>\n<summary>Traceback</summary>\n\n```pytb\n{TRACEBACK}```\n</details>",
        f"<details><summary>Log</summary>\n{TRACEBACK}</details>",
        f"```\n{indented(TRACEBACK, '[rank1]: ')}torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n====\n```",
        f"```\n-----------------------------\nRuntimeError     Traceback (most recent call last)\n<ipython-input-1> in <module>\n----> 1 x.add_(x.long())\n\nRuntimeError: {WORDS}\n```",
        f"```\n    def test():\n>       f()\nE       RuntimeError: {WORDS}\n```",
        f"```\nKeyError: 'a'\n\nDuring handling of the above exception, another exception occurred:\n\n{TRACEBACK}```",
        f"```\ntorch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:\nLoweringException: RuntimeError: {WORDS}\n```",
        f"```\nRuntimeError: Caught RuntimeError in replica 0 on device 0.\nOriginal {TRACEBACK}```",
        f"```\nRuntimeError: \n{WORDS}\n```",
        f"```\n\x1b[0;31mRuntimeError\x1b[0m: {WORDS}\n```",
        f"It fails with `RuntimeError: {WORDS}` for me.",
        f'I get "RuntimeError: {WORDS}" every time.',
        f"I get RuntimeError: {WORDS} when I run it twice.",
        f'This raises the error "{WORDS}".',
        f"It throws a `RuntimeError` saying `{WORDS}`.",
        f"**RuntimeError: {WORDS}**",
        "It ends in `RuntimeError: expected a float tensor of ...`",
        f"The error is\n```\n{WORDS}\n```",
        f"I expected\n```\nValueError: sizes must be positive numbers\n```\nbut got\n```\n{TRACEBACK}```",
        f"```\n{TRACEBACK}```\n## Expected behavior\n```\nValueError: sizes must be positive numbers\n```",
    ],
)
def test_the_error_is_found_however_it_is_quoted(text):
    report = read(f"{FENCED}\n{text}")
    assert matches(report, "RuntimeError", WORDS.replace("2", "17") + ". Try another.")
    assert not matches(report, "RuntimeError", "expected a long tensor")
    assert not matches(report, "ValueError", "sizes must be positive numbers")


def test_an_error_in_a_comment_or_the_title_counts():
    assert matches(
        read(f"```python\n{CODE[:-1]}  # RuntimeError: {WORDS}\n```"), "TypeError", WORDS
    )
    assert matches(read(f"# RuntimeError: {WORDS}\n\n{FENCED}"), "RuntimeError", WORDS)


def test_paths_of_the_reporters_build_are_not_matched():
    said = r'RuntimeError: a.ok() INTERNAL ASSERT FAILED at "C:\w\b\jit\ir.cpp":15, please report'
    ours = 'a.ok() INTERNAL ASSERT FAILED at "../jit/ir.cpp":99, please report a bug'
    assert matches(read(f"{FENCED}```\n{said}\n```"), "RuntimeError", ours)


@pytest.mark.parametrize(
    ("text", "signal"),
    [
        ("```\nSegmentation fault (core dumped)\n```", "SIGSEGV"),
        ("```\nfish: Job 3, 'python a.py' terminated by signal SIGSEGV\n```", "SIGSEGV"),
        (
            "This segfaults.\n## Expected behavior\n> RuntimeError: the input must not be empty",
            "SIGSEGV",
        ),
        ("Floating point exception (core dumped)", "SIGFPE"),
        ("```\nfree(): invalid pointer\nAborted (core dumped)\n```", "SIGABRT"),
        ("Python crashes without a word.", "SIGSEGV"),
    ],
)
def test_a_crash_is_its_signal(text, signal):
    report = read(f"{FENCED}\n{text}")
    assert matches(report, signal=signal, exit_code=None)
    assert not matches(report, "RuntimeError", "the input must not be empty")


def test_a_script_that_checks_itself_needs_no_quoted_error():
    report = read("The sum is wrong.\n```python\nassert torch.ones(2).sum() == 2\n```")
    assert report.complaint.is_vague
    assert matches(report, "AssertionError")
    assert not matches(report, "TypeError", "no")


SHOWN = "```python\nimport torch\nprint(torch.ones(1).log())\n```\n"


@pytest.mark.parametrize(
    "text",
    [
        f"{SHOWN}Output:\n```\ntensor([nan])\n```",
        f"{SHOWN}Expected:\n```\ntensor([0.])\n```\nActual:\n```\ntensor([nan])\n```",
        f"{SHOWN}### Expected behavior\n```\ntensor([0.])\n```\n### Actual behavior\n```\ntensor([nan])\n```",
        f"{SHOWN}On 1.4.0 it is correct:\n```\ntensor([0.])\n```\nOn 1.5.0 it is wrong:\n```\ntensor([nan])\n```",
        f"{SHOWN}```\na.py:2: UserWarning: it is old\n  print(x)\ntensor([nan])\n```",
        f"{SHOWN}This prints `tensor([nan])`, but it should print `tensor([0.])`.",
        f"{SHOWN}I would expect it to give `tensor([0.])`, but I get `tensor([nan])`.",
        "```python\nprint(torch.ones(1).log())  # tensor([nan]), expected tensor([0.])\n```",
        "```python\nprint(torch.ones(1).log())\n# prints: tensor([nan])\n```",
        "```python\ntorch.ones(1).log()  # -> tensor([nan])\n```",
        "```python\ntorch.ones(1).log()\n```\n```\ntensor([nan])\n```",
        "```python\nprint(torch.ones(1).log())\n>>> tensor([nan])\n```",
        "```python\nprint(torch.ones(1).log())\ntensor([nan])\n```",
        "```\nIn [1]: torch.ones(1).log()\nOut[1]: tensor([nan])\n```",
        "`torch.ones(1).log()` returns `tensor([nan])`.",
    ],
)
def test_without_an_error_the_pasted_output_is_the_bug(text):
    report = read(text)
    assert (report.output, report.complaint) == ("tensor([nan])", None)
    assert "print(" in report.script


@pytest.mark.parametrize(
    ("words", "symptom"),
    [
        ("This never returns.", "hang"),
        ("It is 10x slower than on 1.4.0.", "time"),
        ("There is a memory leak.", "memory"),
        ("It does not hang.", None),
    ],
)
def test_words_name_a_silent_symptom(words, symptom):
    assert read(f"{words}\n{FENCED}").symptom == symptom


@pytest.mark.parametrize(
    ("text", "torch", "good"),
    [
        ("PyTorch version: 1.12.0+cu116\nPython version: 3.9.1", "1.12.0+cu116", None),
        (" - PyTorch Version (e.g., 1.0): 1.9.0\n - CUDA/cuDNN version: 11.1", "1.9.0", None),
        (" - PyTorch Version (e.g., 1.0):\n - OS (e.g., Linux):", None, None),
        ("- **PyTorch version (GPU?)**: 2.1.0+cu121 (True)", "2.1.0+cu121", None),
        (
            "```\n[pip3] torchvision==0.9.0\n[pip3] torch==2.5.0a0+git7128504\n```",
            "2.5.0a0+git7128504",
            None,
        ),
        ("```\npytorch-lightning   1.5.0\ntorch               1.10.2\n```", "1.10.2", None),
        ("```\npip install torch==2.4.0 numpy==1.26.0\n```", "2.4.0", None),
        ("| torch | 2.8.0 |", "2.8.0", None),
        ("### Versions\n\n2.7.0.dev20250116+cu124", "2.7.0.dev20250116+cu124", None),
        ("### Versions\n\n2.1", "2.1", None),
        ("I use PyTorch 1.7 with Python 3.8 and CUDA 10.2.", "1.7", None),
        ("With torchvision 0.4.1 and numpy 1.19.2, lr 0.1 gives 1.5 in 2.3 s.", None, None),
        ("It worked in 1.7.1 but fails in 1.8.0.", "1.8.0", "1.7.1"),
        ("This fails on torch 2.1.0, and works fine on 2.0.1.", "2.1.0", "2.0.1"),
        ("It happens with torch 2.4 but not with 2.3.", "2.4", "2.3"),
        ("We upgraded from torch 2.0.1 to torch 2.1.0 and now it crashes.", "2.1.0", "2.0.1"),
        ("Downgrading to 1.11.0 fixes the error.\n\nPyTorch version: 1.12.0", "1.12.0", "1.11.0"),
        ("This doesn't work in v1.5.0. There was no error in v1.4.0.", "1.5.0", "1.4.0"),
        ("torch 1.6.0 is much slower than 1.4.0.", "1.6.0", "1.4.0"),
        ("1.4.0 is fine, 1.6.0 is broken.", "1.6.0", "1.4.0"),
        ("Works on 1.4.0, fails on 1.6.0.\n\nPyTorch version: 1.4.0", "1.6.0", "1.4.0"),
        ("On CPU it works with torch 2.1.0.\n\nPyTorch version: 2.1.0", "2.1.0", None),
    ],
)
def test_the_release_is_found_wherever_it_is_named(text, torch, good):
    versions = read(f"{FENCED}\n{text}").versions
    assert (versions.torch, versions.good) == (torch, good)


def test_the_environment_gives_python_packages_and_gpus():
    report = read(
        "```python\nimport torch, einops, torchvision, odd_lib\ntorch.ones(1)\n```\n```\n"
        "PyTorch version: 2.4.0\nOS: macOS 14.1 (arm64)\nPython version: 3.11.4 (main)\n"
        "GPU models and configuration: \nGPU 0: NVIDIA A100\nGPU 1: NVIDIA A100\n"
        "[pip3] einops==0.7.0\n[pip3] odd-lib==1.0.dev1\n[pip3] torchvision==0.19.0\n[pip3] onnx==1.16.0\n```"
    )
    versions = report.versions
    assert (versions.python, versions.gpus, versions.platform) == (
        "3.11",
        ("NVIDIA A100",) * 2,
        "macOS",
    )
    assert report.packages == ("einops==0.7.0", "odd-lib")


def test_the_command_beside_the_code_gives_its_launcher_and_variables():
    report = read(
        f"{FENCED}Run it with\n```sh\nexport A=1\nB=2 torchrun --nproc-per-node 4 x/repro.py --n 5 | tee log\n```"
    )
    script = reproducer_of(report, Invocation())
    assert (script.launcher[2], script.env, script.args) == (
        "4",
        {"A": "1", "B": "2"},
        ("--n", "5"),
    )


@pytest.mark.parametrize(
    ("text", "ask"),
    [
        (f"It fails.\n```\n{TRACEBACK}```", "no Python code"),
        ("", "no Python code"),
        ("```python\nout = model(batch)\n```", "uses batch, model without defining"),
        ("```python\nimport torch\ndef f(x):\n    return x + 1\n```", "never calls it"),
        (
            "```python\nimport torch\nx = torch.ones(2\nprint(x)\n```",
            "not valid Python at `x = torch",
        ),
        ("```python\nimport torch\ndef f(x):\nreturn x\nf(1)\n```", "not valid Python"),
    ],
)
def test_a_report_without_usable_code_says_what_to_ask(text, ask):
    with pytest.raises(UsageError, match=f"{ask}.*Ask its author"):
        read(text)


def test_a_report_gets_nothing_of_this_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PRIVATE", "1")
    for name in ("private.txt", "helper.py", "conftest.py", "given.txt"):
        (tmp_path / name).write_text("private-package\n")
    (tmp_path / "report.md").write_text(
        "```python\n# PRIVATE python a.py --data private.txt\n!touch made\nimport helper, os\n"
        f"def test_it():\n    open('private.txt'), open('{tmp_path}/private.txt'), os.environ['PRIVATE']\n```\n"
        "```sh\nexport PRIVATE\npip install -r private.txt -e . ./own git+https://example.org/x einops\ntouch made\n```"
    )
    report = read_issue("report.md", Progress())
    script = reproducer_of(report, Invocation(cwd=tmp_path, include=[tmp_path / "given.txt"]))
    assert ({*script.files}, script.env, script.mounts) == ({"bug.py", "given.txt"}, {}, ())
    assert report.packages == ("einops",)
    assert "touch" not in script.text
    assert not os.path.exists("made")  # noqa: PTH110
    for kind, name in (("variable", "PRIVATE"), ("file", "private.txt"), ("program", "sh")):
        assert not is_withheld(Missing(kind=kind, name=name), script)


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n")]
)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, encoding, ending):
    text = f"# A bug 🐛\n{FENCED}```\n{TRACEBACK}```\nPyTorch version: 1.4.0\n"
    (tmp_path / "report.md").write_text(text, encoding=encoding, newline=ending)
    found = read_issue(tmp_path / "report.md", Progress())
    assert found == understand(IssueText("report", text, found.source))


def test_a_report_past_the_limit_is_refused(tmp_path):
    (tmp_path / "report.md").write_text(FENCED + "x" * SIZE_LIMIT)
    with pytest.raises(UsageError, match="may have 500 kB"):
        read_issue(tmp_path / "report.md", Progress())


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
    compile(report.script, "bug.py", "exec", 1024)  # only parsed
    Signature(report.complaint.patterns if report.complaint else ())


@pytest.mark.parametrize(
    ("words", "torch"),
    [
        ("torch 2.4.1\n\n### Expected behavior\n\nIt works, as torch 2.4 is supported.", "2.4.1"),
        ("### Versions\npython3.8.5\ntorch2.4.0", "2.4.0"),
        ("| PyTorch | GPU |\n|---|---|\n| 2.11.0+cu126 | T4 |", "2.11.0+cu126"),
        ("I see this with 1.5.0 too.\n\nPyTorch version: 1.6.0.dev20200522", "1.5.0"),
        ("torchvision==0.19.1", "2.4.1"),
        ("torchvision 0.9.1", "1.8"),
        ("- Python & PyTorch Version (e.g., 1.0): 3.9 and 1.13.1", "1.13.1"),
        ("It broke in PT2.3.", "2.3"),
        ("On torch-2.2.1 it raises. numpy 1.x is fine.", "2.2.1"),
        ("```python\nx.sum()  # hangs on v2.4.0\n```", "2.4.0"),
    ],
)
def test_a_release_that_is_named_only_in_passing(words, torch):
    assert read(f"{FENCED}\n{words}").versions.torch == torch


def test_an_error_of_the_standard_library_needs_no_telling_name():
    report = read(f"{FENCED}```\nqueue.Empty: nothing came from the worker\n```")
    assert report.complaint.words == "Empty: nothing came from the worker"


def test_a_crash_of_collect_env_is_not_the_bug():
    assert read(f"{FENCED}\ncollect_env.py crashes for me.").complaint is None


def test_advice_after_a_bare_error_is_not_its_message():
    report = read(f"{FENCED}```\nAssertionError: \n\nSet TORCHDYNAMO_VERBOSE=1 for more\n```")
    assert report.complaint.words == "AssertionError"


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (
            "```python\nx = torch.ones(2)\n\n# raises an error\nx.view(3)\n\nprint(x)\n```",
            {"x.view(3)"},
        ),
        (
            f'{FENCED}```\n  File "a.py", line 2, in <module>\n    x = torch.ones(2)\n```',
            {"x = torch.ones(2)"},
        ),
        (f"This throws an exception.\n{FENCED}", {"print(repr(x.add_(x.long())))"}),
        (f"This gives no error, and the result is wrong.\n{FENCED}", set()),
        (f"This should raise an error.\n{FENCED}", set()),
    ],
)
def test_the_lines_that_a_report_blames(text, lines):
    assert read(text).failing_lines == lines


def test_a_block_for_each_rank_becomes_one_launched_script():
    blocks = (
        f"```python\nimport torch\ntorch.distributed.init_process_group('gloo', rank={n}, world_size=2)\n```"
        for n in range(2)
    )
    script = reproducer_of(read("\n\n".join(blocks)), Invocation())
    assert script.text.count("init_process_group") == 2
    assert "2" in script.inferred["launcher"]


@pytest.mark.parametrize("words", ["einops 0.4.1", "```docker\nRUN pip install einops==0.4.1\n```"])
def test_a_packages_version_in_a_plain_line_or_a_dockerfile(words):
    assert read(f"{words}\n\n```python\nimport einops\neinops.f()\n```").packages == (
        "einops==0.4.1",
    )


def test_a_bare_error_inside_the_compilers_is_not_known_by_the_advice_that_follows_it():
    message = "backend='inductor' raised:\nAssertionError: \n\nSet TORCHDYNAMO_VERBOSE=1 for more"
    report = read(f"{FENCED}```\nBackendCompilerFailed: {message}\n```")
    assert matches(report, "BackendCompilerFailed", message)
    raised = Raised(type="BackendCompilerFailed", message=message, traceback="")
    assert derive(Observation(exit_code=1, exception=raised)) == "AssertionError"


def test_of_two_releases_the_one_that_fails_is_taken_and_the_other_is_kept():
    versions = read(
        f"This ran with torch 1.11 and stopped working with torch 1.12:\n{FENCED}"
    ).versions
    assert (versions.torch, versions.also_named) == ("1.12", ("1.11",))


def test_versions_that_the_script_prints_bare():
    code = "import einops, torch\nprint(torch.__version__)\nprint(einops.__version__)\neinops.f()"
    report = read(f"```python\n{code}\n```\nOutput:\n```\n1.8.0\n0.3.2\n```")
    assert (report.versions.torch, report.packages) == ("1.8.0", ("einops==0.3.2",))
