"""The whole experiment, on made-up releases whose Python is a few lines."""

import json
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from records import raised
from repositories import MadeRepository
from worlds import WORDS, fails, passes, report

from torchrepro import api
from torchrepro.evidence.records import Observation
from torchrepro.explain.candidates import find_candidates
from torchrepro.explain.sources import Tree
from torchrepro.probing.prober import Prober

FILE, SCRIPT = "torch/sums.py", "size = 2\nimport torch\ntorch.ones(size).sum()\n"


def source(total="a + b", other="0"):
    return f"def total(a, b):\n    return {total}\n\n\ndef other():\n    return {other}\n"


@pytest.fixture
def releases(world, monkeypatch):
    """1.1.0 has the bug. `world.has_the_bug` takes a release and the text that it runs."""
    texts = {"1.1.0": source("a - b", "1"), "1.2.0": source()}
    for version, text in texts.items():
        world.write(f"{version}/{FILE}", text)

    def stage(_, stack, gpus):
        return nullcontext(SimpleNamespace(site_folders=[world.folder / stack.info.torch]))

    def behaviour(probe):
        laid = next((each.lay_out.files for each in probe.recipe.overlays), {})
        text = "".join(({FILE: texts[probe.stack.torch]} | laid).values())
        verdict = world.has_the_bug(probe.stack.torch, text)
        seen = {"executed": ((FILE, 1), (FILE, 5))}
        return fails(place="bug.py:3", **seen) if verdict else passes(**seen)

    monkeypatch.setattr(Prober, "stage", stage)
    world.behaviour, world.has_the_bug = behaviour, lambda release, text: "a - b" in text
    world.made = made = MadeRepository(world.folder / "pytorch")
    made.commit("Begin", {FILE: texts["1.1.0"]}, tag="v1.1.0")
    world.fix = made.commit("Add <b>*up*</b> (#7)\n\nFixes #99", {FILE: source("b + a", "1")})
    made.commit("Tidy (#8)", {FILE: source()}, tag="v1.2.0")
    return world


def explain(world):
    return api.explain(
        world.write("bug.py", SCRIPT), good="1.2", bad="1.1", match=WORDS, history=world.made.folder
    )


def test_the_commit_is_the_one_at_which_the_verdict_turns(releases):
    found = explain(releases)
    assert (found.commit, found.suspects) == (api.Commit(releases.fix, 7, "Add <b>*up*</b>"), ())


def test_a_commit_that_only_leads_around_compiled_code_is_a_suspect(releases):
    releases.has_the_bug = lambda release, text: release == "1.1.0" and "a - b" in text
    found = explain(releases)

    assert (found.confirmed, found.commit) == (False, None)
    assert found.suspects[0].hash == releases.fix
    assert "on 1.1.0 alone" in found.suspects[0].reasons[0]


def test_a_history_that_does_not_hold_the_change_confirms_nothing(releases):
    releases.made.git("tag", "-f", "v1.1.0", releases.fix)
    assert explain(releases).commit is None


def test_a_commit_that_only_moves_the_code_from_another_file_is_not_the_one(releases):
    helper, made = "torch/helper.py", releases.made
    made.branch("main", "refs/tags/v1.1.0")
    fix = made.commit("Add up in a helper (#11)", {helper: "def fixed(a, b):\n    return a + b\n"})
    made.commit("Move the helper (#12)", {FILE: source(), helper: ""})
    made.git("tag", "-f", "v1.2.0")
    releases.has_the_bug = lambda release, text: "a - b" in text and "def fixed" not in text

    assert explain(releases).commit.hash == fix


def triage(world, **options):
    body = report("1.1.0", script=SCRIPT)
    saved = {"title": "A bug", "body": body, "url": "https://github.com/pytorch/pytorch/issues/99"}
    file = world.write("bug.json", json.dumps(saved))
    return api.triage(file, first="1.1", last="1.2", history=world.made.folder, **options)


def test_a_triages_first_lines_name_the_commit_and_what_cites_the_issue(releases):
    found = triage(releases)
    lines = found.report.read_text().split("\n")

    assert f"The fix is commit [{releases.fix[:10]}]" in lines[2]
    assert "(pull request 7, `Add <b>*up*</b>`), confirmed" in lines[2]
    assert lines[3].endswith("cites the issue.")
    assert found.to_json()["explanations"][0]["citing"][0]["pull_request"] == 7


def test_lines_that_were_found_are_kept_when_the_time_runs_out(releases, monkeypatch):
    now = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + 10**6 * is_late())

    def is_late():
        return any(probe.recipe.overlays for probe in releases.probes)

    found = triage(releases, jobs=1)

    assert "+    return a + b" in found.explanations[0].patch
    assert "min were spent" in found.not_reached["lines"]
    assert found.explanations[0].commit is None


def test_the_search_starts_at_the_failure_and_leaves_the_test_runner_out(tmp_path):
    paths = ["_pytest/main.py", "torch/early.py", FILE, "torch/reporting.py", "_pytest/end.py"]
    for side, text in (("bad", source("a - b")), ("good", source())):
        for path in paths:
            (tmp_path / side / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / side / path).write_text(text)
    error = raised("ValueError: no", "bug.py:3")
    error = error.model_copy(
        update={"traceback": f'  File "site-packages/{FILE}", line 2, in total\nValueError: no'}
    )
    seen = Observation(exit_code=1, exception=error, executed=[(path, 1) for path in paths])

    found = find_candidates(Tree([tmp_path / "bad"]), Tree([tmp_path / "good"]), seen, seen)
    assert found.files == [FILE, "torch/early.py", "torch/reporting.py"]
