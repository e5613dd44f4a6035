"""Which of a report's scripts and releases are run, and what is asked, on made-up releases."""

import json

import pytest
from worlds import WORDS, fails, passes, report

from torchrepro import api
from torchrepro.errors import UsageError

CODE = "size = 1\nimport torch\nparts = torch.ones(2)\ntotal = parts.sum()\nprint(total)\n"
ERROR = f"```\nRuntimeError: {WORDS}\n```\n"


def fenced(code):
    return f"```python\n{code}```\n"


def fails_with(world, words):
    world.behaviour = lambda probe: fails() if words in probe.reproducer.text else passes()


def saved(world, body, *comments, **more):
    """As `gh issue view --json` writes it. A comment is its author and its text."""
    posts = [{"author": {"login": login}, "body": text} for login, text in comments]
    issue = {"title": "A bug", "body": body, "author": {"login": "author"}, "comments": posts}
    return world.write("issue.json", json.dumps(issue | more))


def test_a_first_script_that_matches_costs_one_probe(world):
    world.by_release({"2.4.1": fails()})
    text = report("2.4.1", "It works on 2.3.1.", CODE) + fenced(CODE.replace("2", "3"))
    found = api.run(world.write("issue.md", text))
    assert (found.verdict, len(world.probes), found.draft) == ("reproduced", 1, None)
    assert found.understood["matched"] == WORDS and "block 1" in found.understood["code"]


def test_the_comment_names_the_later_script_that_matched_and_the_words(world):
    fails_with(world, "ones(3)")
    text = f"torch 2.4.1\n{fenced(CODE)}or\n{fenced(CODE.replace('2', '3'))}{ERROR}"
    found = api.triage(world.write("issue.md", text), first="2.4.1", last="2.4.1")
    comment = found.report.read_text()
    assert found.verdict == "reproduced" and "block 2 of the description" in comment
    assert f"words of the report: `{WORDS}`" in comment


@pytest.mark.parametrize("said", ["", "torch 2.4.1", "torch 2.4.1. It works on 2.3.1."])
@pytest.mark.parametrize("flags", [{}, {"torch": "2.8.0"}])
@pytest.mark.parametrize("ending", [ERROR, "```\n7\n```"])
def test_a_report_costs_at_most_eight_probes(world, said, flags, ending):
    world.by_release({})
    blocks = "\n".join(fenced(CODE.replace("2", str(n)) + "# parts.flip(0)\n") for n in range(9))
    text = f"It sometimes fails. {said}\n\nFlags: sse2 avx2\n{blocks}{ending}"
    found = api.run(world.write("issue.md", text), **flags)
    assert found.verdict == "inconclusive" and 4 <= len(world.probes) <= 8
    before = len(world.probes)
    assert (api.run("issue.md", **flags).reason, len(world.probes)) == (found.reason, before)


def test_with_no_release_the_one_of_its_day_is_run(world):
    world.by_release({"2.3.1": fails(), "1.13.1": fails()})
    name = saved(world, fenced(CODE) + ERROR, createdAt="2024-07-01T10:00:00Z")
    assert (api.run(name).torch, api.run(name, date="2023-01-01").torch) == ("2.3.1", "1.13.1")
    assert len(world.probes) == 2


def test_with_no_date_either_a_release_is_searched_for(world):
    world.behaviour = lambda p: (
        fails() if p.stack.torch[:3] in ("1.6", "1.7", "1.8", "1.9") else passes()
    )
    assert api.run(world.write("issue.md", report(None, script=CODE))).verdict == "reproduced"


def test_the_script_the_release_and_the_good_one_may_come_later(world):
    fails_with(world, "ones(2)")
    name = saved(
        world,
        f"Summing fails.\n{ERROR}",
        ("helper", "Which version? And is there a script?"),
        ("author", f"> Which version?\n\nIt is torch 2.4.1.\n{fenced(CODE)}"),
        ("helper", "It works on 2.3.1."),
    )
    found = api.run(name)
    assert (found.verdict, found.torch, found.understood["good"]) == (
        "reproduced",
        "2.4.1",
        "2.3.1",
    )
    assert "comment 2" in found.understood["code"]


def test_another_persons_other_error_is_not_the_reported_one(world):
    other = "KeyError: 'a thing that is quite unrelated'"
    world.behaviour = lambda probe: fails(other) if "ones(3)" in probe.reproducer.text else passes()
    theirs = f"I have this problem too:\n{fenced(CODE.replace('2', '3'))}```\n{other}\n```"
    name = saved(world, report("2.4.1", script=CODE), ("other", theirs))
    assert api.run(name).verdict == "inconclusive"


def test_a_comment_is_not_the_symptom_where_the_description_pastes_its_own(world):
    def behaviour(probe):
        is_theirs = "ones(3)" in probe.reproducer.text and probe.stack.torch == "2.4.1"
        return fails(place="bug.py:5") if is_theirs else passes()

    world.behaviour = behaviour
    theirs = f"I have this problem too:\n{fenced(CODE.replace('2', '3'))}{ERROR}"
    name = saved(
        world, f"torch 2.4.1 fails.\n{fenced(CODE)}\noutput: tensor(7.)", ("other", theirs)
    )
    assert api.run(name).verdict == "inconclusive"


@pytest.mark.parametrize("heading", ["## Expected behavior", "## For comparison"])
def test_a_control_that_fails_as_it_should_is_not_the_bug(world, heading):
    world.behaviour = lambda p: (
        fails("AssertionError") if "numpy" in p.reproducer.text else passes()
    )
    control = fenced("import numpy\nassert numpy.ones(2).shape == (1,)\n")
    text = f"torch 2.4.1 lets this pass.\n{fenced(CODE)}{heading}\n{control}"
    assert api.run(world.write("issue.md", text)).verdict == "inconclusive"


def test_a_script_that_stops_for_want_of_a_gpu_gets_one(world):
    lacking = fails("RuntimeError: Found no NVIDIA driver on your system")
    world.behaviour = lambda probe: fails() if probe.gpu.count else lacking
    found = api.run(world.write("issue.md", report("2.4.1", script=CODE)))
    assert (found.verdict, found.gpus) == ("reproduced", 1)


def test_comments_that_a_file_lacks_are_counted(world):
    world.by_release({"2.4.1": fails()})
    name = world.write("issue.json", json.dumps({"body": report("2.4.1"), "comments": 4}))
    assert "4 more not read" in api.run(name).understood["thread"]


@pytest.mark.parametrize("text", ["", "[]", '{"title": "no body"}', '{"body": 3}', '{"body": "cut'])
def test_json_that_is_no_issue_says_how_to_save_one(world, text):
    with pytest.raises(UsageError, match=r"not one saved issue.*gh issue view"):
        api.run(world.write("issue.json", text))


def test_unfinished_code_gives_a_draft_which_can_be_finished(world):
    fails_with(world, "class Net")
    name = world.write("issue.md", report("2.4.1", script="Net()(torch.ones(2))\n"))
    found = api.triage(name)
    assert (found.verdict, found.doubt, world.probes) == ("inconclusive", "issue_incomplete", [])
    assert "runs by itself" in found.report.read_text().split("\n")[2]
    draft = found.draft.read_text()
    assert "uses Net without defining it" in draft and "import torch" in draft
    found.draft.write_text(draft.replace("Net()(", "class Net(torch.nn.Module): pass\nNet()("))
    finished = api.run(name, script=found.draft)
    assert (finished.verdict, finished.torch) == ("reproduced", "2.4.1")
    assert api.run(name).draft != found.draft and "class Net" in found.draft.read_text()


def test_a_given_script_needs_the_reports_symptom_and_gets_no_files(world):
    world.by_release({}, otherwise=fails("KeyError: 'a thing that is quite unrelated'"))
    world.write("private.txt", "private")
    script = world.write("mine.py", f"{CODE}open('private.txt')\n")
    found = api.run(world.write("issue.md", f"torch 2.4.1\n{ERROR}"), script=script)
    assert (found.verdict, {*world.probes[0].reproducer.files}) == ("inconclusive", {"bug.py"})


@pytest.mark.parametrize(
    ("target", "flags", "words"),
    [
        ("bug.py", {"script": "bug.py"}, "goes with a bug report"),
        ("issue.md", {"script": "missing.py"}, "cannot be read"),
        ("issue.md", {"date": "last week"}, "Write a day like"),
    ],
)
def test_a_flag_that_cannot_be_used_is_refused(world, target, flags, words):
    world.write("bug.py", CODE)
    world.write("issue.md", report("2.4.1"))
    with pytest.raises(UsageError, match=words):
        api.run(target, **flags)


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        (report("2.4.1", "OS: Microsoft Windows 11", CODE), "x86-64 Linux"),
        (report("2.5.0.dev20240801", script=CODE), "a release from PyPI"),
        (report(None, script=CODE), "Which torch"),
        (report("2.4.1", "It is slow.", CODE, error=None), "does better"),
        (report("2.4.1", script=CODE, error=None), "print or raise"),
        (report("2.4.1", script=CODE), "whole script"),
    ],
    ids=range(6),
)
def test_the_author_is_asked_for_the_one_thing(world, text, asked):
    world.by_release({})
    found = api.run(world.write("issue.md", text))
    assert (found.verdict, asked in found.question) == ("inconclusive", True)
    assert found.question in found.summary


def test_the_reports_memory_and_cpu_are_tried(world):
    world.behaviour = lambda probe: fails() if probe.gpu.memory == 6 << 30 else passes()
    text = report("2.4.1", "GPU 0: GeForce GTX 1060 6GB", CODE.replace("(2)", "(2).cuda()"))
    assert api.run(world.write("card.md", text), gpu="virtual").verdict == "reproduced"

    world.behaviour = lambda p: fails() if "ATEN_CPU_CAPABILITY" in p.reproducer.env else passes()
    text = report("2.4.1", "```\nArchitecture: x86_64\nFlags: sse2 avx2\n```", CODE)
    found = api.run(world.write("cpu.md", text))
    assert "--env ATEN_CPU_CAPABILITY=avx2" in found.report.read_text()
