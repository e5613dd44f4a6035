"""The steps of a triage, on made-up releases."""

import re

from worlds import SCRIPT, events, fails, passes, report

from torchrepro import api
from torchrepro.evidence.records import Observation

PLAIN = SCRIPT.replace(".cuda()", "")
SPAN = {"first": "2.3.0", "last": "2.6.0"}


def test_both_edges_and_the_comment(world):
    world.by_release(dict.fromkeys(["2.4.0", "2.4.1"], fails()))
    found = api.triage(world.write("issue.md", report("2.4.1", script=PLAIN)), **SPAN)
    assert (found.appeared, found.fixed) == (api.Edge("2.3.1", "2.4.0"), api.Edge("2.4.1", "2.5.0"))
    assert (found.verdict, found.newest, found.not_reached) == ("reproduced", "absent", {})
    comment = found.report.read_text()
    assert "appeared in torch 2.4.0, and was fixed in 2.5.0" in comment
    assert comment.count("<details>") == comment.count("</details>") == 2


def test_nothing_follows_a_bug_that_was_not_seen(world):
    world.by_release({})
    found = api.triage(world.write("issue.md", report("2.4.1", script=PLAIN)), **SPAN)
    assert (found.verdict, found.exit_code, world.releases_run) == ("inconclusive", 125, ["2.4.1"])


def test_a_crash_that_became_a_clean_error_is_fixed(world):
    crash, clean = Observation(signal="SIGSEGV"), fails("ValueError: the size must be positive")
    world.behaviour = lambda probe: crash if probe.stack.torch < "2.5" else clean
    text = report("2.4.1", script=PLAIN, error="Segmentation fault (core dumped)")
    found = api.triage(world.write("issue.md", text), **SPAN)
    assert (found.fixed.by, found.newest) == ("2.5.0", "absent")
    assert any("That error is taken as the fix" in each for each in found.cautions)


def test_the_stage_of_a_script_that_checks_values_on_virtual_gpus(world):
    def behaviour(probe):
        stage = probe.reproducer.files.get("torchrepro_stage.py", b"BACKEND, original = 'inductor'")
        has_the_bug = re.search(rb"original = '(\w+)'", stage)[1] in (b"aot_eager", b"inductor")
        return (fails if has_the_bug else passes)(events=events("computed", "read", "checked"))

    world.behaviour = behaviour
    text = report("2.4.1", script=SCRIPT + "torch.compile(torch.sin)(total)\n")
    found = api.triage(world.write("issue.md", text), first="2.4.1", last="2.4.1", gpu="virtual")
    assert found.stage == "aot_eager"


def test_a_step_whose_time_is_spent_keeps_what_it_found(world, monkeypatch):
    world.by_release(dict.fromkeys(["2.4.0", "2.4.1"], fails()))
    monkeypatch.setattr("time.monotonic", lambda: 100.0 * len(world.probes))
    found = api.triage(
        world.write("issue.md", report("2.4.1", script=PLAIN)), minutes=1, jobs=1, **SPAN
    )
    assert "1 min were spent" in found.not_reached["releases"]
    assert found.fixed == api.Edge("2.4.1", "2.6.0")


def test_one_bad_report_costs_the_others_nothing(world):
    world.by_release({"2.4.1": fails()})
    names = [
        world.write("a/issue.md", report("2.4.1", script=PLAIN)),
        world.write("b.md", "No code."),
    ]
    found = api.triage(names, **SPAN)
    assert [each.exit_code for each in (found, *found.reports)] == [2, 0, 2]
