"""What a report says is wrong: an error, a crash, an output or a silent symptom."""

import pytest
from issue_texts import CODE, FENCED, TRACEBACK, indented, read

from torchrepro.evidence.records import Observation, Raised
from torchrepro.verdicts.signatures import Signature, derive


def matches(report, kind="", message="", **seen):
    raised = Raised(type=kind, message=message, traceback=f"{kind}: {message}") if kind else None
    signature = Signature(report.complaint.patterns, derived=True)
    return bool(signature.shown_by(Observation(exception=raised, **({"exit_code": 1} | seen))))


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


def test_a_bare_error_inside_the_compilers_is_not_known_by_the_advice_that_follows_it():
    message = "backend='inductor' raised:\nAssertionError: \n\nSet TORCHDYNAMO_VERBOSE=1 for more"
    report = read(f"{FENCED}```\nBackendCompilerFailed: {message}\n```")
    assert matches(report, "BackendCompilerFailed", message)
    raised = Raised(type="BackendCompilerFailed", message=message, traceback="")
    assert derive(Observation(exit_code=1, exception=raised)) == "AssertionError"
