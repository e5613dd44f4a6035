"""Whether a run is in its report, on records made by hand."""

import pytest
from issue_texts import CODE, FENCED, TRACEBACK, indented, read
from records import failed, judged, raised, record

from torchrepro.diagnosis.issue.match import RunOfIssue
from torchrepro.diagnosis.issue.recognition import recognise
from torchrepro.evidence.records import Handled, Observation, Printed, Raised, Witness
from torchrepro.issues.reproducer import reproducer_of
from torchrepro.reproducers.reproducer import Invocation
from torchrepro.verdicts.signatures import derive
from torchrepro.verdicts.symptoms.tokens import DEFAULT_TOLERANCE


def found(text, run):
    """ "bug", "guess" or None, for a run of the report's likeliest script."""
    issue = read(text)
    script = reproducer_of(issue.candidates[0], Invocation())
    match = recognise(RunOfIssue(issue, issue.candidates[0], script, run, DEFAULT_TOLERANCE))
    if match is None:
        return None
    assert judged(match.symptom, run).verdict == "reproduced"
    return "guess" if match.guess else "bug"


def raising(error, line=3, **seen):
    return failed(error, f"bug.py:{line}", **seen)


def printing(text, code="print(x)", **seen):
    printed = (Printed(place="bug.py:2", code=code, texts=(text,)),)
    return record(**{"exit_code": 0, "output": text, "printed": printed} | seen)


def block(text):
    return f"```\n{text}\n```\n"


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
        f"```\nBackendCompilerFailed: backend='mine' raised:\nException: {WORDS}\n```",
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
    report = f"{FENCED}\n{text}"
    assert found(report, raising(f"RuntimeError: {WORDS}. Try another.")) == "bug"
    assert found(report, raising("RuntimeError: expected a long tensor")) != "bug"
    assert found(report, raising("ValueError: sizes must be positive numbers")) != "bug"


@pytest.mark.parametrize(
    "text",
    [
        f"```python\n{CODE[:-1]}  # RuntimeError: {WORDS}\n```",
        f"# RuntimeError: {WORDS}\n\n{FENCED}",
        f"# {WORDS.capitalize()}\n\n{FENCED}",
        f"{FENCED}It stops, telling me that it {WORDS}.",
        FENCED + block("caught: expected a float tensor of size 2 for the arg"),
        FENCED + block("RuntimeError: expected a float tensor\nof size 2 for the argument"),
        f"{FENCED}## Expected behavior\n{block(TRACEBACK)}",
    ],
)
def test_an_error_needs_no_introduction(text):
    assert found(text, raising(f"RuntimeError: {WORDS}")) == "bug"


@pytest.mark.parametrize(
    ("said", "ours"),
    [
        ("\"flip_cpu\" not implemented for 'Half'", "\"flip_cpu\" not implemented for 'Bool'"),
        ("false INTERNAL ASSERT FAILED at a.cpp:1, please report a bug to PyTorch. No kernel was found",
         "false INTERNAL ASSERT FAILED at b.cpp:2, please report a bug to PyTorch. The strides overlap"),
        ("CUDA out of memory. Tried to allocate 9000.00 GiB", "CUDA out of memory. Tried to allocate 2.00 GiB"),
    ],
)  # fmt: skip
def test_an_error_that_begins_alike_is_not_the_quoted_one(said, ours):
    assert found(FENCED + block(f"RuntimeError: {said}"), raising(f"RuntimeError: {ours}")) != "bug"


@pytest.mark.parametrize(
    "text",
    [
        f"It should raise `RuntimeError: {WORDS}`.",
        f"It does not raise `RuntimeError: {WORDS}`.",
        f"Eager mode correctly raises:\n{block(TRACEBACK)}",
        f"It segfaults. Its neighbour gives\n{block(TRACEBACK)}",
        f"{block(TRACEBACK)}which is fine. But a sparse one gives garbage.",
        f"## Workaround\nThat gives\n{block(TRACEBACK)}",
        f'```cpp\nTORCH_CHECK(ok, "{WORDS}");\n```',
    ],
)
def test_an_error_that_is_wanted_or_beside_the_point_is_not_the_bug(text):
    assert found(f"{FENCED}\n{text}", raising(f"RuntimeError: {WORDS}")) != "bug"


def test_paths_of_the_reporters_build_are_not_matched():
    said = r'RuntimeError: a.ok() INTERNAL ASSERT FAILED at "C:\w\b\jit\ir.cpp":15, please report'
    ours = 'a.ok() INTERNAL ASSERT FAILED at "../jit/ir.cpp":99, please report a bug'
    assert found(FENCED + block(said), raising(f"RuntimeError: {ours}")) == "bug"


def test_a_refusal_of_other_shapes_is_no_more_than_a_guess():
    error = "RuntimeError: size mismatch, m1: [{}], m2: [{}]"
    quoted = error.format("64 x 128", "128 x 10")
    assert found(FENCED + block(quoted), raising(quoted)) == "bug"
    assert found(FENCED + block(quoted), raising(error.format("2 x 3", "2 x 3"))) == "guess"
    assert found(FENCED + block(quoted), raising(quoted.replace("128 x", "127 x"))) == "guess"


def test_with_guessed_inputs_the_numbers_must_agree_too():
    text = "```python\nx.add_(x.long())\n```\n" + block(TRACEBACK)
    assert found(text, raising(f"RuntimeError: {WORDS}")) == "bug"
    assert found(text, raising(f"RuntimeError: {WORDS.replace('2', '4')}")) is None


BOTH_MODES = """```python
for name, f in modes():
    try:
        f()
        print(name, "raised nothing")
    except RuntimeError as error:
        print(name, "raised", error)
```
""".replace("modes()", "[('eager', int), ('compiled', int)]")


@pytest.mark.parametrize(
    ("compiled", "result"), [("raised nothing", "bug"), (f"raised {WORDS}", None)]
)
def test_a_caught_error_that_is_the_control_does_not_show_the_bug(compiled, result):
    handled = Handled(**raised(f"RuntimeError: {WORDS}", "bug.py:3").model_dump(), how="reported")
    witness = Witness(files={}, handled=(handled,))
    run = printing(f"eager raised {WORDS}\ncompiled {compiled}", witness=witness)
    assert (
        found(BOTH_MODES + block(f"eager raised {WORDS}\ncompiled raised nothing"), run) == result
    )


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
    assert found(f"{FENCED}\n{text}", record(signal=signal)) == "bug"
    assert found(f"{FENCED}\n{text}", raising("RuntimeError: the input must not be empty")) != "bug"


@pytest.mark.parametrize("margin", ["```\n{}\n```", "{}"])
def test_the_environment_is_no_complaint(margin):
    dump = "CPU:\nArchitecture:  x86_64\nVulnerability Tsx async abort: Not affected"
    assert read(f"{FENCED}\n{margin.format(dump)}").complaint is None


def test_a_script_that_checks_itself_needs_no_quoted_error():
    text = "The sum is wrong.\n```python\nassert torch.ones(2).sum() == 2\n```"
    assert found(text, raising("AssertionError")) == "bug"
    assert found(text, raising("TypeError: no")) is None
    assert found(text + block(TRACEBACK), raising("AssertionError")) is None


def test_a_check_that_is_not_the_reported_one_is_no_more_than_a_guess():
    code = "```python\nimport torch\n\nassert torch.get_num_threads() == 64\nassert torch.ones(1) == 1\n```\n"
    pasted = block(
        '  File "a.py", line 4, in <module>\n    assert torch.ones(1) == 1\nAssertionError'
    )
    assert found(code, raising("AssertionError")) == "guess"
    assert found(code + pasted, raising("AssertionError")) != "bug"
    assert found(code + pasted, raising("AssertionError", 4)) == "bug"


def test_a_report_about_a_warning_is_not_known_by_the_value_beside_it():
    pasted = f"a.py:2: UserWarning: {WORDS}\ntensor([1.])"
    issue = read(f"It gives a UserWarning.\n{FENCED}{block(pasted)}")
    script = reproducer_of(issue.candidates[0], Invocation())
    run = RunOfIssue(issue, issue.candidates[0], script, printing(pasted), DEFAULT_TOLERANCE)
    assert recognise(run).symptom.name == "error"


def test_a_warning_counts_where_the_report_speaks_of_one():
    run, pasted = printing(f"a.py:2: UserWarning: {WORDS}"), block(f"UserWarning: {WORDS}")
    assert found(f"Why does it warn?\n{FENCED}{pasted}", run) == "bug"
    assert found(f"The sum is off.\n{FENCED}{pasted}", run) is None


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
        f"{SHOWN}### Actual vs expected\n```\ntensor([nan])\n```",
        f"{SHOWN}\nactual:\ntensor([nan])\n\nexpected:\ntensor([0.])",
        f"{SHOWN}```\nActual:\ntensor([nan])\nExpected:\ntensor([0.])\n```",
        f"{SHOWN}```python\ntensor([nan])\n```",
        f"{SHOWN}It gives `tensor([nan])` instead of `tensor([0.])`.",
        f"{SHOWN}## Expected behavior\nIt starts well:\n{block('tensor([0.])')}Then it goes wrong:\n{block('tensor([nan])')}",
        "`torch.ones(1).log()` returns `tensor([nan])`.",
    ],
)
def test_the_pasted_output_is_the_bug_and_the_wanted_one_is_not(text):
    assert "print(" in read(text).candidates[0].code
    assert found(text, printing("tensor([nan])")) == "bug"
    assert found(text, printing("tensor([0.])")) is None


TWO = "```python\nprint('eager:', torch.ones(1))\nprint('compiled:', torch.ones(1))\n```\n"
RANDOM = "```python\nprint(torch.randn(2))\n```\n"
OURS = "eager: tensor([1.])\ncompiled: tensor([1.])"


@pytest.mark.parametrize(
    ("text", "printed", "result"),
    [
        (TWO + block("eager: tensor([1.])\ncompiled: tensor([2.])"), OURS, None),
        (TWO + block("eager: tensor([1.])") + "and\n" + block("compiled: tensor([2.])"), OURS, "guess"),
        (TWO + block("eager: tensor([1.])\nSegmentation fault"), OURS, None),
        (TWO + block("eager: tensor([1.])") + block(TRACEBACK), OURS, None),
        (TWO + block("eager: tensor([1.])") + "Then it segfaults.", OURS, None),
        (TWO + block("eager: tensor([1.])") + "Then it hangs.", OURS, None),
        (f"{SHOWN}On one GPU:\n{block('tensor([3.])')}On two:\n{block('tensor([4.])')}", "tensor([3.])", "guess"),
        (f"{SHOWN}One gives `tensor([3.])`, and two give `tensor([4.])`.", "tensor([3.])", None),
        ("```python\nprint('start')\ntorch.ones(1)\n```\n" + block("start"), "start", None),
        ("```python\nprint('n=8:', time.time())\n```\n" + block("n=8: 3.2 ms"), "n=8: 1.1 ms", None),
        (TWO.replace("print", "0 and print('fused')\nprint", 1) + block(f"fused\n{OURS}") + "or\n" + block(OURS), OURS, "guess"),
        (TWO + block("eager: tensor([1.])\nKilled"), OURS, None),
        (TWO + "It stops after\n" + block("eager: tensor([1.])"), OURS, "guess"),
        (f"{SHOWN}The answer is `tensor([3.])`, but I get 7.", "tensor([3.])", "guess"),
        (f"{SHOWN}It prints 7. NumPy gives:\n{block('3.0')}", "3.0", None),
        (f"{SHOWN}{block('3.0')}which is fine. With more it is garbage.", "3.0", None),
        ("```python\nprint(torch.ones(3).sum())  # tensor(3.), correct\n```", "tensor(3.)", None),
        (f"# Memory leak in log\n{SHOWN}{block('tensor([3.])')}", "tensor([3.])", None),
        (f"# A wrong log\nMy own loop is slower.\n{SHOWN}{block('tensor([3.])')}", "tensor([3.])", "guess"),
        (f"I am stuck on this, and had to abort.\n{SHOWN}{block('tensor([3.])')}", "tensor([3.])", "guess"),
        (f"{SHOWN}I did not expect this:\n{block('tensor([3.])')}", "tensor([3.])", "bug"),
        (f"{SHOWN}## Expected behavior\nIt should give `2.5`, but it gives `3.0`.", "3.0", "bug"),
        (f"{SHOWN}This prints 3.0 instead of 2.5.", "3.0", "bug"),
        (RANDOM + block("tensor([0.31, 0.52])"), "tensor([0.72, 0.11])", "guess"),
        (RANDOM + block("tensor([0.31, nan])"), "tensor([0.72, nan])", "bug"),
        (RANDOM + block("tensor([0.31, 0.0])"), "tensor([0.72, 0.11])", None),
    ],
)  # fmt: skip
def test_a_control_or_a_part_of_the_output_is_not_the_bug(text, printed, result):
    assert found(text, printing(printed)) == result


def test_an_endless_loop_that_has_printed_the_bug_has_shown_it():
    run = printing("tensor([0.])\ntensor([nan])", exit_code=None, timed_out_after=15)
    assert found(SHOWN + block("tensor([nan])"), run) == "bug"


@pytest.mark.parametrize(
    ("said", "printed", "result"),
    [
        ("They differ.", "False", "bug"),
        ("They differ.", "True", None),
        ("Is it fast?", "False", None),
    ],
)
def test_the_scripts_own_comparison_shows_what_a_sentence_says(said, printed, result):
    code = "print(torch.allclose(torch.ones(1), torch.ones(1)))"
    assert found(f"{said}\n```python\n{code}\n```", printing(printed, code)) == result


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
    ("text", "result"),
    [
        (
            "```python\nimport torch\n# raises an error\ntorch.ones(2).view(3)\nprint(1)\n```",
            "guess",
        ),
        (FENCED + block('  File "a.py", line 3, in <module>\n    x.add_(x.long())'), "guess"),
        (f"This throws an exception.\n{FENCED}", "guess"),
        (f"This throws a ValueError.\n{FENCED}", "bug"),
        (FENCED + block("(I want a sum, but it raises ValueError)"), "bug"),
        (f"One call raises a ValueError, and this one should raise too.\n{FENCED}", None),
        (f"This gives no error, and the result is wrong.\n{FENCED}", None),
        (f"This should raise an error.\n{FENCED}", None),
    ],
)
def test_an_error_that_the_report_only_points_to(text, result):
    assert found(text, raising("ValueError: it was no good")) == result


def test_a_bare_error_inside_the_compilers_is_not_known_by_the_advice_that_follows_it():
    message = "backend='inductor' raised:\nAssertionError: \n\nSet TORCHDYNAMO_VERBOSE=1 for more"
    error = Raised(type="BackendCompilerFailed", message=message, traceback="")
    run = record(exit_code=1, exception=error)
    assert found(FENCED + block(f"BackendCompilerFailed: {message}"), run) == "bug"
    assert derive(Observation(exit_code=1, exception=error)) == "AssertionError"
