"""Dry runs, progress, and the files that a run hands over."""

import pytest
from worlds import WORDS, fails, passes, report

from torchrepro import api
from torchrepro.probing.messages import Inbox
from torchrepro.report.kept_files import hand_over

NEEDS = "import einops, torch\ntorch.ones(1).cuda()\n"


@pytest.mark.parametrize(
    ("command", "target", "options", "downloads"),
    [
        ("run", "bug.py", {"torch": "1.4"}, "for torch 1.4.0: einops"),
        ("run", "lstm-o1", {}, "torch 1.4.0"),
        ("matrix", "bug.py", {"torch": "1.4,2.8"}, "torch 2.8.0, lean"),
        ("bisect", "bug.py", {"bad": "1.4"}, "torch 1.4.0"),
        ("explain", "bug.py", {"good": "1.2", "bad": "1.1"}, "torch 1.2.0"),
        ("shrink", "bug.py", {"torch": "1.4"}, "torch 1.4.0"),
        ("triage", "report.md", {}, "torch 2.4.1, lean"),
        ("check", ["lstm-o1"], {"torch": "1.6"}, "torch 1.6.0"),
    ],
)
def test_a_dry_run_lists_downloads_and_runs_or_writes_nothing(
    world, command, target, options, downloads
):
    world.write("bug.py", NEEDS)
    world.write("report.md", report("2.4.1"))
    found = api.plan(command, target, **options)
    assert downloads in [each.what for each in found.downloads]
    assert (found.exit_code, "gpus" in found.inferred or "lstm-o1" in str(target)) == (0, True)
    assert (world.probes, (world.folder / "reports").exists()) == ([], False)
    assert not any((world.folder / "store/layers").iterdir())


def test_a_bisect_says_its_step_its_probes_and_what_is_left(world):
    class Statuses(api.Progress):
        seen = []

        def status(self, status):
            self.seen.append(status)

    world.behaviour = lambda probe: fails() if probe.stack.torch.startswith("1.13") else passes()
    api.bisect(
        world.write("bug.py", "x = 1\n"), bad="1.13", match=WORDS, last="2.0", progress=Statuses()
    )
    first, total = Statuses.seen[0], len(world.probes)
    assert [each.done for each in Statuses.seen] == [*range(1, total + 1)]
    assert (first.step, total / 2 <= first.left <= 2 * total) == ("Searching the releases", True)


@pytest.mark.parametrize("words", [["--torch=1.4", "--torch", "1.6"], ["--out=a", "--out=b"]])
def test_a_flag_with_one_value_is_refused_a_second(cli, words):
    done = cli("run", cli.write("bug.py", ""), *words, "--dry-run")
    assert (done.returncode, "is given more than once" in done.stderr) == (2, True)
    assert cli("run", "bug.py", "--dry-run", "--", *words).returncode == 0


def test_a_kept_file_replaces_only_what_an_earlier_run_left_unchanged(tmp_path):
    def keep(text):
        (tmp_path / "written").mkdir(exist_ok=True)
        (tmp_path / "written/a.txt").write_text(text)
        return [
            each.name
            for each in hand_over(tmp_path / "written", tmp_path / "out", tmp_path / "ledger")
        ]

    assert keep("first") == keep("second") == ["a.txt"]
    (tmp_path / "out/a.txt").write_text("edited")
    assert keep("third") == ["a-2.txt"]
    assert [each.read_text() for each in sorted((tmp_path / "out").iterdir())] == [
        "third",
        "edited",
    ]


@pytest.mark.parametrize("name", ["../up", "/abs", ".bashrc", "a/.git/config", ""])
def test_a_probe_cannot_send_a_file_that_is_hidden_or_elsewhere(tmp_path, name):
    Inbox(print, tmp_path / "a/b").receive(b'{"file": "%s", "data": "eA=="}\n' % name.encode())
    assert [*tmp_path.iterdir()] == []
