"""What commands write, and what they leave alone. The releases are made up."""

import shlex
import subprocess
from pathlib import Path

import pytest
from worlds import SCRIPT, WORDS, fails, passes, report

from torchrepro import api
from torchrepro.api import _triage
from torchrepro.errors import UsageError
from torchrepro.report.markdown import plain
from torchrepro.report.outputs import LEDGER

RUN = {"torch": "1.4.0", "gpus": 0, "match": WORDS}
MINE = "# Known bugs on torch 2\n\n```sh\ntorchrepro run bug.py\n```\n"
TRIAGE = {"first": "1.4.0", "last": "1.4.0", "gpus": 0}


@pytest.fixture(autouse=True)
def every_release_has_the_bug(world):
    world.by_release({}, fails())


def command_in(page):
    return Path(page).read_text().rpartition("```sh\n")[2].partition("\n```")[0]


def test_a_users_file_is_never_replaced(world):
    for name in ("bug.md", "check.md"):
        world.write(name, MINE)
    paths = [api.run(world.write("bug.py", SCRIPT), out=".", **RUN).report for _ in range(2)]
    assert paths == [Path("bug-2.md")] * 2
    paths[0].write_text("My notes on it.")
    assert api.run("bug.py", out=".", **RUN).report == Path("bug-3.md")
    api.check("lstm-o1", torch="1.4.0", out=".")
    texts = [Path(name).read_text() for name in ("bug.md", "check.md", "bug-2.md")]
    assert texts == [MINE, MINE, "My notes on it."]


def test_a_page_is_known_by_its_command_when_the_ledger_is_gone(world):
    first = api.run(world.write("a/bug.py", SCRIPT), **RUN).report
    first.with_name(LEDGER).unlink()
    assert api.run(world.write("b/bug.py", SCRIPT), **RUN).report != first
    assert api.run("a/bug.py", **RUN | {"match": "the parts"}).report == first
    assert WORDS in command_in(first.with_stem("bug-earlier-1"))


def test_reports_of_one_name_keep_their_own_files(world):
    targets = [world.write(f"{each}/report.md", report("1.4.0", each * 9)) for each in "ab"]
    a, b, again = (api.triage(each, **TRIAGE) for each in [*targets, targets[0]])
    assert (a.report.name, b.report.name) == ("report-triage.md", "report-2-triage.md")
    assert again.report == a.report and "report-2-shrunk.py" in b.summary


def test_a_table_does_not_replace_a_report(world):
    targets = [world.write(name, report("1.4.0")) for name in ("triage.md", "other.md")]
    assert api.triage(targets, out=".", **TRIAGE).report == Path("triage-2.md")
    assert Path("triage.md").read_text() == report("1.4.0")


def test_a_labs_page_is_not_written_over_a_users(world):
    world.write("lstm-o1.md", "Mine.")
    with pytest.raises(UsageError, match="not a file that torchrepro wrote"):
        api.run("lstm-o1", out=".")
    assert not world.probes


def test_a_shrunk_script_goes_with_the_comment_that_showed_it(world):
    shrunk = api.triage(world.write("r.md", report("1.4.0")), **TRIAGE).report.with_name(
        "r-shrunk.py"
    )
    assert shrunk.exists()
    world.by_release({}, passes())
    assert api.triage("r.md", fresh=True, **TRIAGE).verdict == "inconclusive"
    assert not shrunk.exists()


def test_an_interrupted_rerun_leaves_the_finished_comment(world):
    comment = api.triage(world.write("r.md", report("1.4.0")), **TRIAGE).report
    finished = comment.read_text()

    def interrupt(message):
        if message.startswith("Searching"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.triage("r.md", progress=interrupt, **TRIAGE)
    unfinished = comment.with_name("r-triage-unfinished.md")
    assert comment.read_text() == finished and "interrupted" in unfinished.read_text()
    assert api.triage("r.md", **TRIAGE).report == comment and not unfinished.exists()


def test_an_internal_error_in_one_report_costs_the_others_nothing(world, monkeypatch):
    read = _triage.read_bug_report
    monkeypatch.delenv("TORCHREPRO_DEBUG", raising=False)
    monkeypatch.setattr(
        _triage, "read_bug_report", lambda t, *rest: 1 / 0 if t == "a.md" else read(t, *rest)
    )
    found = api.triage([world.write(name, report("1.4.0")) for name in ("a.md", "b.md")], **TRIAGE)
    assert [each.verdict for each in found.reports] == ["inconclusive", "reproduced"]


def test_a_printed_command_works_in_its_readers_shell(world, monkeypatch):
    monkeypatch.setenv("HOME", str(home := world.folder / "home"))
    for name, text in {
        "p/bug.py": SCRIPT,
        "p/d.txt": "1",
        "p/r.txt": "torch==1.4.0",
        "my data/x": "",
    }.items():
        world.write(f"home/{name}", text)
    args = [f"--data={home}/p/d.txt", "--hf-token", "abcdefgh"]
    given = {
        "include": home / "p/d.txt",
        "requirements": home / "p/r.txt",
        "mount": home / "my data",
    }
    page = api.run(home / "p/bug.py", args, gpus=0, **given).report
    said = subprocess.run(
        ["/bin/sh", "-c", f"printf '%s\\n' {command_in(page)}"],
        env={"HOME": "/reader", "HF_TOKEN": "theirs"},
        capture_output=True,
        text=True,
    )
    assert said.stdout.splitlines() == [
        *(
            "torchrepro",
            "run",
            "bug.py",
            "--requirements",
            "r.txt",
            "--gpus",
            "0",
            "--include",
            "d.txt",
        ),
        *("--mount", "/reader/my data", "--", "--data=d.txt", "--hf-token", "theirs"),
    ]
    assert "`r.txt`:\n\n```text\ntorch==1.4.0\n```" in page.read_text()


def test_a_comments_command_needs_only_the_script_that_it_shows(world):
    comment = api.triage(world.write("inbox/r.md", report("1.4.0")), **TRIAGE).report
    _, command, script, *flags = shlex.split(command_in(comment))
    options = dict(zip((flag[2:] for flag in flags[::2]), flags[1::2], strict=True))
    assert (command, script, sorted(options)) == ("run", "bug.py", ["gpus", "match", "torch"])
    assert api.run(world.write(script, SCRIPT), **options | {"gpus": 0}).verdict == "reproduced"


@pytest.mark.parametrize(
    "linked",
    [
        "#123",
        "GH-5",
        "pytorch/pytorch#4",
        "https://a.invalid/b/issues/1",
        "www.a.invalid",
        ":smile:",
    ],
)
def test_what_github_would_link_stays_text(linked):
    assert plain(f"see {linked}, aten::add") == f"see `{linked}`, aten::add"
