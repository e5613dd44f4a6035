"""A report is read whole and as it was written, or refused by the name of a limit."""

import threading
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st
from issue_texts import CODE, FENCED, TRACEBACK, indented, read

from torchrepro.errors import UsageError
from torchrepro.source.syntax import parsed

ERROR = f"\n```\n{TRACEBACK}```\n"
TEXTS = st.lists(
    st.sampled_from(
        [
            "<!--",
            "-->",
            "<pre>",
            "</pre>",
            "\t",
            "\xa0",
            "\u200b",
            "\x1b[0m",
            "“",
            "&lt;",
            " ",
            "a",
            "`",
        ]
    ),
    max_size=6,
).map("".join)
NAMES = st.sampled_from(["source", "cat", "git", "python", "rm", "cd", "export", "tensor", "x"])
STATEMENTS = st.one_of(
    st.builds("{} = '{}'".format, NAMES, TEXTS),
    st.builds("{0} , other = 1, 2\n{0} -= other".format, NAMES),
    st.builds("{0} = torch.ones(1)\n{0} @ {0}".format, NAMES),
    st.builds("{0} = torch.ones(1)\n{0} + torch.ones(3)".format, NAMES),
    st.just("1 / 0"),
    st.builds("if True:\n\ty = 1  # {}.".format, TEXTS),
    st.builds(
        's = """\n{}\n"""'.format,
        st.sampled_from(["!ls", "%time x", ">>> 1", "$ cd", "Traceback (most"]),
    ),
    st.just("z = (5\n%len('ab'))"),
    st.just('"""A docstring."""'),
)


@given(st.lists(STATEMENTS, max_size=6), st.sampled_from(["", "  ", "> "]))
def test_valid_fenced_python_comes_out_unchanged(statements, margin):
    code = "\n".join(["import torch", *statements, "torch.ones(2).view(3)\n"])
    fenced = indented(f"```python\n{code}```\n", margin)
    assert read(f"<!-- A template. -->\n- It fails:\n\n{fenced}{ERROR}").candidates[0].code == code


@given(st.text())
def test_any_text_around_a_script_gives_a_result_or_a_refusal(text):
    try:
        assert parsed(read(f"{text}\n\n{FENCED}\n{text}").candidates[0].code)
    except UsageError as error:
        assert "Ask its author" in str(error)


@pytest.mark.parametrize(
    ("opening", "more"), [("It fails: ```python", ""), ("```python", TRACEBACK)]
)
def test_markup_in_a_string_stays_however_the_fence_is_written(opening, more):
    code = f"{CODE}s = '<!-- a --><pre>b</pre>'\n"
    assert read(f"{opening}\n{code}{more}```\n{ERROR}").candidates[0].code == code


def test_only_what_follows_a_statement_that_shows_something_is_a_pasted_value():
    assert (
        "torch.float8"
        in read(f"```python\nimport torch\nx = int(1)\ntorch.float8\n```{ERROR}").candidates[0].code
    )
    report = read("```python\nimport torch\nprint(torch.ones(1).dtype)\ntorch.float16\n```")
    assert report.excerpts[0].text == "torch.float16"
    assert "float16" not in report.candidates[0].code


def test_code_within_a_templates_comment_is_not_the_script():
    assert read(f"<!--\n```python\nprint(1)\n```\n-->\n{FENCED}{ERROR}").candidates[0].code == CODE


def steps(count):
    blocks = (f"```python\nv{n + 1} = v{n} + 1\n```\n" for n in range(count - 2))
    return (
        f"```python\nv0 = int(0)\n```\n{''.join(blocks)}```python\nprint([0][v{count - 2}])\n```\n"
    )


LOG = "Epoch 1 loss 0.1\n" * 3100


@pytest.mark.parametrize(
    "text",
    [
        "```\nloss 0.1\n```\n" * 250 + FENCED + ERROR,
        "".join(f"{'  ' * depth}- item\n" for depth in range(30)) + f"\n{FENCED}{ERROR}",
        f"{FENCED}\n```\n{LOG}{TRACEBACK}{LOG}```",
        f"```\n{CODE}\n{LOG}{TRACEBACK}```",
        f"```\n{LOG}{CODE}{TRACEBACK}```",
        f"{LOG}\n{CODE}\n{ERROR}",
    ],
    ids=["blocks", "lists", "an error amid a log", "code and a log", "a log and code", "no fence"],
)
def test_nothing_is_lost_in_a_long_report(text):
    report = read(text)
    assert (
        report.candidates[0].code.strip() == CODE.strip()
        and "float tensor" in report.complaint.words
    )


def test_every_step_is_in_the_script():
    assert read(steps(100) + ERROR).candidates[0].code.endswith("print([0][v98])\n")


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (steps(101), "over 100 pieces of code"),
        (">" * 120 + f" a\n\n{FENCED}", "nested over 50 deep"),
        (
            "```python\nimport torch\nx = torch.ones(1)" + " + 1" * 400 + "\n```",
            "nested over 150 deep",
        ),
        ("```python\n" + "x = int(1)\n" * 3001 + "```", "over 3000 lines of code"),
    ],
    ids=range(4),
)
def test_a_limit_is_named(text, limit):
    with pytest.raises(UsageError, match=limit):
        read(text)


@pytest.mark.parametrize(
    ("said", "code", "packages"),
    [
        ("", "# pip install einops before you run this script", ["einops"]),
        ("", "# pip install odd-lib and then re-run, it's quick\nimport odd", ["odd-lib"]),
        ("`pip install --upgrade-strategy eager --timeout 100 einops`", "", ["einops"]),
        ("`pip install tensorflow jax[cuda12] cupy-cuda12x vllm`", "", []),
        (
            "`pip -q install attrs grpcio tensorflow==2.4.0`",
            "import attr, grpc, utils",
            ["attrs", "grpcio"],
        ),
        ("`pip install transformers scipy`", "", []),
        (
            "`pip install transformers accelerate`",
            "import transformers",
            ["transformers", "accelerate"],
        ),
        ("`pip install pyzmq vllm`", "import zmq", ["pyzmq"]),
        ("`pip install scikit-image to see it`", "import skimage", ["scikit-image"]),
    ],
)
def test_only_packages_that_the_script_may_use_are_taken(said, code, packages):
    assert [*read(f"{said}\n\n```python\n{code}\n{CODE}```\n").candidates[0].packages] == packages


@pytest.mark.parametrize("guard", ['>= "1.2.0"', "< '1.2'", '== "1.2.0"'])
def test_a_scripts_guard_is_not_the_release(guard):
    code = f"import torch\nif torch.__version__ {guard}:\n    torch.ones(1)\n"
    assert read(f"This fails on PyTorch 1.4.0.\n\n```python\n{code}```").versions.torch == "1.4.0"


def test_reading_in_several_threads_leaves_the_callers_warnings_alone():
    before, results = [*warnings.filters], []

    def work(thread):
        results.extend(parsed(f"x = '\\d{thread}-{n}'\n" * 50) for n in range(100))

    threads = [threading.Thread(target=work, args=[n]) for n in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert warnings.filters == before and len(results) == 400 and all(results)
