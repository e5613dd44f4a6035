"""bisect, explain and new, on real releases and on a git history made here."""

import shutil
import signal
import subprocess
import sys
import xml.dom.minidom

import pytest
from conftest import ROOT, edge

from torchrepro.labs.lab import load_lab

EXAMPLE = ROOT / "examples/rnn_eval_crash.py"
VIRTUAL = ("--gpus=2", "--gpu=virtual", "--runner=local")
ON_COMMITS = ("--torch=1.4", "--runner=local", "--source=lib=checkout")


def test_both_edges_on_torch_with_a_derived_signature(cli):
    args = ("bisect", EXAMPLE, *VIRTUAL, "--from=1.0.1", "--to=1.2", "--bad=1.1")
    result = cli.json(*args)

    assert result["appeared"] == edge("1.0.1", "1.1.0")
    assert result["fixed"] == edge("1.1.0", "1.2.0")
    assert [probe["runs"] for probe in result["probes"]] == [4, 3, 4]
    assert "Signature, from the failure on 1.1.0: set_storage is not allowed" in result["stderr"]
    report = (cli.folder / result["report"]).read_text()
    assert "**The bug appeared in torch 1.1.0, and was fixed in 1.2.0.**" in report
    assert "compare/v1.1.0...v1.2.0" in report
    assert str(ROOT) not in report
    xml.dom.minidom.parse(str(cli.folder / "reports/runs/rnn_eval_crash-bisect.svg"))
    assert "  torch " not in cli.json(*args)["stderr"]  # asked again, it runs nothing


def test_another_packages_releases(cli):
    script = cli.write("script.py", "from six import ensure_str")
    result = cli.json(
        "bisect",
        script,
        "--torch=1.4",
        "--runner=local",
        "--package=six",
        "--from=1.10",
        "--to=1.13",
        "--match=cannot import name",
    )

    assert result["appeared"] == edge(None, "1.10.0", None)
    assert result["fixed"] == edge("1.11.0", "1.12.0", "six")
    assert {probe["torch"] for probe in result["probes"]} == {"1.4.0"}


@pytest.fixture
def history(cli):
    """Makes one commit for each body of lib.check(), and returns their short names."""

    def git(*args):
        who = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        return subprocess.check_output(["git", *who, *args], cwd=cli.folder / "checkout", text=True)

    def make(*bodies):
        cli.write("script.py", "import lib\nlib.check()")
        cli.write("checkout/README", "")
        git("init", "-q")
        for number, body in enumerate(bodies):
            text = f"import random, time\n\ndef check():\n    number = {number}\n    number += 0\n\n    {body}\n"
            cli.write("checkout/src/lib/__init__.py", text)
            git("add", ".")
            git("commit", "-qm", f"Step <{number}> | `x`")
        cli.write("checkout/src/lib/__init__.py", "uncommitted work")
        return [sha[:10] for sha in git("rev-list", "--reverse", "HEAD").split()]

    return make


GOOD, BAD, BROKEN = "pass", "raise ValueError('the bug')", "raise OSError('other words')"


def test_commits_with_explanations_and_the_work_tree_untouched(cli, history):
    commits = history(GOOD, GOOD, BAD, BAD, BAD, GOOD, GOOD)
    result = cli.json("bisect", "script.py", *ON_COMMITS, "--match=the bug", "--explain")

    assert result["appeared"] == edge(commits[1], commits[2], "lib")
    assert result["fixed"] == edge(commits[4], commits[5], "lib")
    assert [(each["confirmed"], each["files"]) for each in result["explanations"]] == [
        (True, ["lib/__init__.py"])
    ] * 2
    assert [each["commit"]["hash"][:10] for each in result["explanations"]] == commits[2::3]
    assert "+    number" not in result["explanations"][0]["patch"]
    assert (cli.folder / "checkout/src/lib/__init__.py").read_text() == "uncommitted work"
    pinned = cli.json(
        "run",
        "script.py",
        *ON_COMMITS[:2],
        f"--source=lib=checkout@{commits[3]}",
        "--match=the bug",
    )
    assert pinned["verdict"] == "reproduced"


def test_an_inconclusive_neighbour_widens_the_edge_and_its_words_are_shown(cli, history):
    commits = history(GOOD, BROKEN, BAD, BAD)
    done = cli("bisect", "script.py", *ON_COMMITS, "--match=the bug", "--bad=HEAD")

    assert f"appeared after lib {commits[0]} and by {commits[2]}, and is still there" in done.stdout
    assert f"{commits[1]} is inconclusive: OSError: other words" in done.stdout


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("import torch\ntorch.ones(1).to('cu' + 'da')", "Add --gpus N"),
        ("import little_known", "has no little_known. Add its package with --with"),
        ("print((x := 1))", "valid on the stack's Python, 3.7"),
    ],
)
def test_a_set_up_failure_is_not_taken_for_the_bug(cli, text, advice):
    common = (cli.write("script.py", text), "--runner=local")
    done = cli("bisect", *common, "--from=1.4", "--to=1.4", "--bad=1.4")
    assert (done.returncode, done.stdout) == (2, "")
    assert advice in done.stderr
    assert advice in cli("run", *common, "--torch=1.4").stdout


def test_all_shows_further_transitions(cli, history):
    commits = history(GOOD, BAD, GOOD, BAD)
    done = cli("bisect", "script.py", *ON_COMMITS, "--match=the bug", "--all")
    assert f"went away in {commits[2]}, came back in {commits[3]}, and is still" in done.stdout
    assert f"It also appears after {commits[2]} and by {commits[3]}." in done.stdout
    result = cli.json("bisect", "script.py", *ON_COMMITS, "--match=the bug", "--all")
    gone, back = (edge(commits[i], commits[i + 1], "lib") for i in (1, 2))
    assert (result["fixed"], result["came_back"]) == (None, [{"gone": gone, "back": back}])
    assert "lib has uncommitted edits" in result["cautions"][0]


def test_a_mistyped_source_is_bad_usage(cli, history):
    history(GOOD)
    done = cli("run", "script.py", *ON_COMMITS[:2], "--source=lbi=checkout")
    assert (done.returncode, "has a package lbi" in done.stderr) == (2, True)


def test_a_bug_that_arrives_with_its_api_is_reached_in_few_probes(cli, history):
    commits = history(*[GOOD] * 30, *[f"pass\n\ndef newer():\n    {BAD}"] * 6)
    cli.write("script.py", "from lib import newer\nnewer()")
    result = cli.json("bisect", "script.py", *ON_COMMITS, "--bad=HEAD")

    assert f"arrived with the API, in lib {commits[30]}" in result["reason"]
    assert [probe["verdict"] for probe in result["probes"]].count("inconclusive") == 2


@pytest.mark.parametrize(("body", "exit_code"), [(GOOD, 1), (BROKEN, 125)])
def test_a_bug_that_never_shows(cli, history, body, exit_code):
    history(body, body)
    result = cli.json("bisect", "script.py", *ON_COMMITS, "--match=the bug")
    assert (result["exit"], result["appeared"], result["fixed"]) == (exit_code, None, None)


def test_a_flaky_bug_gets_its_rate_and_no_explanation(cli, history):
    counter = str(cli.folder / "counter")  # the local runner lets it count its runs
    every_other = f"log = open({counter!r}, 'a'); log.write('x'); assert log.tell() % 2, 'the bug'"
    commits = history(GOOD, every_other)
    done = cli("bisect", "script.py", *ON_COMMITS, "--match=the bug", "--repeat=2")

    assert f"appeared in lib {commits[1]}" in done.stdout
    assert "flaky: it showed in 6 of 12 runs" in done.stdout
    explained = cli.json(
        "explain", "script.py", *ON_COMMITS, "--match=the bug", "--good=HEAD~", "--bad=HEAD"
    )
    assert (explained["exit"], explained["files"]) == (1, [])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_bisect_resumes(cli, history, how):
    commits = history(*[f"time.sleep(0.2); {body}" for body in (GOOD, GOOD, BAD, BAD, GOOD)])
    args = ("bisect", "script.py", *ON_COMMITS, "--match=the bug")
    with cli.start(*args) as process:
        finished = [process.stderr.readline() for _ in range(2)]
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[1]

    result = cli.json(*args)

    assert result["appeared"]["by"] == commits[2]
    assert "Stored evidence covers 2 of 5 commits" in result["stderr"]
    assert not any(line in result["stderr"] for line in finished)


def test_two_bisects_at_once_share_the_store_and_the_evidence(cli, history):
    commits = history(GOOD, GOOD, BAD, BAD)
    args = ("bisect", "script.py", *ON_COMMITS, "--match=the bug")
    with cli.start(*args) as one, cli.start(*args) as other:
        answers = [each.communicate()[0] for each in (one, other)]
    assert all(f"appeared in lib {commits[2]}" in answer for answer in answers)
    assert "cannot be read" not in cli(*args).stderr


def test_new_makes_a_lab_that_runs(cli):
    cli.write("my bug/helper.py", "WORDS = 'the \"bug\"'")
    script = cli.write("my bug/crash.py", "import helper\nraise ValueError(helper.WORDS)")
    assert (
        cli("new", "mine", "--from", script, "--torch=1.4", r'--match=the\s"bug"').returncode == 0
    )

    result = cli.json("run", "mine", "--runner=local")

    assert (result["exit"], result["verdict"]) == (0, "reproduced")
    assert "has no Python code" in cli("new", "other", "--from", cli.write("bug.md", "# A")).stderr
    cli("new", "other", "--from", script, "--ignore-values", '--env=N=a "b"')
    manifest = load_lab(cli.folder / "labs/other").manifest
    assert (manifest.ignore_values, manifest.env, manifest.gpus) == (True, {"N": 'a "b"'}, None)
    assert "exists already" in cli("new", "mine", "--from", script).stderr


def test_a_new_lab_gets_its_nox_session(cli):
    for name in ("noxfile.py", "pyproject.toml"):
        cli.write(name, (ROOT / name).read_text())
    cli("new", "mine", "--from", EXAMPLE)
    listed = subprocess.check_output([sys.executable, "-m", "nox", "-l"], cwd=cli.folder, text=True)
    assert "lab-mine" in listed


def test_a_labs_timeline_runs_along_a_checkout_and_its_report_needs_none(cli, history):
    commits = history(GOOD, GOOD, BAD, BAD)
    cli.write("labs/mine/repro.py", "import lib\nlib.check()")
    manifest = """
        title = "Mine"
        torch = "1.4"
        match = "the bug"

        [[timeline]]
        id = "lib"
        title = "Its commits"
        package = "lib"
        commit_url = "https://example.invalid/commit/"
        explain = true
    """
    cli.write("labs/mine/lab.toml", manifest)
    cli("run", "mine", "--timeline", "--runner=local", "--source=lib=checkout")
    shutil.rmtree(cli.folder / "checkout")

    assert cli("report", "--check").returncode == 0
    report = (cli.folder / "reports/mine.md").read_text()
    assert f"in lib commit [{commits[2]}](https://example.invalid/commit/{commits[2]}" in report
    assert "undoing that change brings it back" in report and "lib/__init__.py" in report


def test_a_diff_that_only_turns_a_check_off_is_said_to(cli, history):
    history("return number", "assert number < 0, 'the bug'\n    return number")
    found = cli.json("explain", "script.py", *ON_COMMITS, "--good=HEAD~", "--bad=HEAD")
    assert (found["confirmed"], "only turns a check off" in found["reason"]) == (True, True)


@pytest.mark.torch_2
@pytest.mark.parametrize(
    ("line", "component"),
    [
        ("numpy.array([[0.5], []])", "numpy"),
        ("import collections\ncollections.Sized", "python"),
        ("torch.symeig(torch.eye(2))", "torch"),
    ],
)
def test_an_edge_belongs_to_what_changed(cli, engine, line, component):
    script = cli.write("script.py", f"import numpy, torch\n{line}")
    found = cli.json("bisect", script, "--bad=2.0.0", "--from=1.13.1", "--to=2.0.0")
    assert found["appeared"] == edge("1.13.1", "2.0.0", component)
    assert ("is not torch's" in found["reason"]) is (component != "torch")
