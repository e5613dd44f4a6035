"""Establishing the bug of a script and of a bug report, on made-up releases."""

import pytest
from worlds import WORDS, events, fails, passes, report

from torchrepro import api
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence.records import Observation, Printed, Stall

PLAIN = "import torch\nparts = torch.ones(2)\ntotal = parts.sum()\nprint(total)\n"
OTHER = "KeyError: 'something else altogether'"
NEARLY = fails(f"RuntimeError: {WORDS.replace('parts', 'part')}")
HUNG = Observation(
    timed_out_after=60, stall=Stall(stood_for=60, place="bug.py:3", statement="total")
)


def prints(text):
    printed = Printed(place="bug.py:4", code="print(total)", texts=(text,))
    return passes(printed=(printed,), output=text)


def run_issue(world, *args, flags=None, **kinds):
    return api.run(
        world.write("issue.md", report(*args, **{"script": PLAIN} | kinds)), **flags or {}
    )


@pytest.mark.parametrize("name", ["bug.py", "issue.md"])
def test_every_stored_attempt_counts(world, name):
    world.behaviour = lambda probe: fails() if probe.attempt == 2 else passes()
    world.write(name, PLAIN if name.endswith(".py") else report("2.4.1", script=PLAIN))
    api.run(name, torch="2.4.1", match=WORDS, repeat=4)
    found = api.run(name, torch="2.4.1", match=WORDS)
    assert (found.verdict, found.runs, found.reproduced, found.reused) == ("reproduced", 4, 1, True)


def test_a_stack_that_is_given_as_bad_is_run_until_it_fails(world):
    world.behaviour = lambda probe: fails() if probe.attempt >= 2 else passes()
    found = api.bisect(
        world.write("bug.py", PLAIN), bad="2.4.1", first="2.4.1", last="2.4.1", fresh=True
    )
    assert (found.match, found.place, found.flaky) == ((WORDS,), "bug.py:4", True)
    assert [probe.attempt for probe in world.probes] == [*range(len(world.probes))]


@pytest.mark.parametrize(
    ("seen", "words"),
    [(passes(), "does not fail"), (fails("ModuleNotFoundError: No module named 'six'"), "--with")],
)
def test_no_signature_is_taken_from_a_pass_or_from_the_set_up(world, seen, words):
    world.by_release({}, otherwise=seen)
    with pytest.raises(UsageError, match=words):
        api.shrink(world.write("bug.py", PLAIN), bad="2.4.1")


@pytest.mark.parametrize(
    ("seen", "verdict", "remark"),
    [
        (fails(), "reproduced", None),
        (fails("AssertionError"), "inconclusive", "own error is"),
        (fails(OTHER), "inconclusive", "own error is"),
        (passes(), "inconclusive", "own error is"),
    ],
)
def test_a_quoted_error(world, seen, verdict, remark):
    world.by_release({"2.4.1": seen})
    found = run_issue(world, "2.4.1")
    assert (found.verdict, world.releases_run) == (verdict, ["2.4.1"])
    assert [remark in each for each in found.cautions] == ([True] if remark else [])


@pytest.mark.parametrize(("on_the_newest", "doubt"), [(passes(), None), (NEARLY, "unconfirmed")])
def test_nearly_the_quoted_error_needs_a_release_without_it(world, on_the_newest, doubt):
    world.by_release({"2.4.1": NEARLY}, otherwise=on_the_newest)
    found = run_issue(world, "2.4.1")
    assert (found.verdict == "reproduced", found.doubt) == (doubt is None, doubt)


@pytest.mark.parametrize(
    ("as_reported", "verdict"), [(fails(), "absent"), (passes(), "inconclusive")]
)
def test_another_release_is_cleared_only_if_the_reported_one_shows_the_bug(
    world, as_reported, verdict
):
    world.by_release({"2.4.1": as_reported})
    found = run_issue(world, "2.4.1", flags={"torch": "2.5.0"})
    assert (found.verdict, found.torch, "2.4.1" in world.releases_run) == (verdict, "2.5.0", True)


def test_a_flag_wins_over_the_report(world):
    world.by_release({"2.3.0": fails(OTHER)})
    found = run_issue(world, "2.4.1", flags={"torch": "2.3.0", "match": "something else"})
    assert (found.verdict, found.torch) == ("reproduced", "2.3.0")


def test_the_releases_around_a_nightly_can_show_its_bug_and_cannot_clear_it(world):
    world.by_release({"2.4.1": fails()})
    found = run_issue(world, "2.5.0.dev20240801")
    assert (found.verdict, world.releases_run) == ("reproduced", ["2.5.0", "2.4.1"])
    assert "It did not show on 2.5.0, and did on 2.4.1." in found.cautions
    assert run_issue(world, "2.7.0.dev20250101").doubt == "issue_incomplete"


def test_a_report_with_no_release_is_not_cleared(world):
    world.by_release({})
    assert "names no release" in run_issue(world, None).reason


def test_pasted_output_is_matched_with_no_good_release(world):
    world.by_release({"2.4.1": prints("tensor(7.5000)")}, otherwise=prints("tensor(2.)"))
    found = run_issue(
        world, "2.4.1", error=None, script=PLAIN.replace("(total)", "(total)  # tensor(7.5000)")
    )
    assert (found.verdict, found.symptom, found.good) == ("reproduced", "output", None)


def test_a_paste_that_nothing_calls_wrong_and_every_release_prints_may_be_a_control(world):
    world.by_release({}, otherwise=prints("tensor(7.5000)"))
    script = PLAIN.replace("(total)", "(total)  # tensor(7.5000)")
    found = run_issue(world, "2.4.1", error=None, script=script)
    assert (found.verdict, found.doubt) == ("inconclusive", "unconfirmed")


def test_a_difference_from_the_good_release_is_not_the_bug_if_the_report_pastes_another(world):
    world.by_release({"2.4.1": prints("tensor(3.)")}, otherwise=prints("tensor(2.)"))
    said = "It works on 2.3.1. I get this wrong sum:\n```\ntensor(9.)\n```"
    found = run_issue(world, "2.4.1", said, error=None)
    assert (found.verdict, found.doubt) == ("inconclusive", "unconfirmed")
    assert "not the output which the report pastes" in found.reason


def test_the_reports_good_release_is_compared_with(world):
    world.by_release({"2.4.1": prints("3")}, otherwise=prints("2"))
    found = run_issue(world, "2.4.1", "The sum is wrong. It works on 2.3.1.", error=None)
    assert (found.verdict, found.symptom, found.good) == ("reproduced", "output", "2.3.1")


def test_a_difference_from_the_newest_release_is_not_taken_for_the_bug(world):
    world.by_release({"2.4.1": prints("3")}, otherwise=prints("2"))
    found = run_issue(world, "2.4.1", error=None)
    assert (found.doubt, {*world.releases_run}) == ("issue_incomplete", {"2.4.1"})


def test_a_reported_hang_is_given_a_minute(world):
    world.by_release({"2.4.1": HUNG})
    found = run_issue(world, "2.4.1", "The script hangs forever.", error=None)
    assert (found.verdict, found.symptom) == ("reproduced", "hang")
    assert '"patience": 60' in world.probes[0].reproducer.env["TORCHREPRO_WATCH"]


def test_a_folder_that_the_script_lacked_is_made(world):
    lacked = fails("FileNotFoundError: [Errno 2] No such file or directory: 'out/sum.pt'")
    world.behaviour = lambda probe: fails() if "out/.keep" in probe.reproducer.files else lacked
    found = run_issue(world, "2.4.1")
    assert (found.verdict, found.cautions) == ("reproduced", ("It needed a folder out.",))


def test_the_reports_card_is_tried_second(world):
    world.behaviour = lambda probe: fails() if probe.gpu.capability == "7.5" else passes()
    said = "```\nGPU models and configuration: GPU 0: Tesla T4\n```"
    found = run_issue(
        world, "2.4.1", said, script=PLAIN.replace("(2)", "(2).cuda()"), flags={"gpu": "virtual"}
    )
    assert (found.verdict, [probe.gpu.capability for probe in world.probes]) == (
        "reproduced",
        ["", "7.5"],
    )


def test_a_side_that_cannot_be_run_gives_no_verdict(world):
    world.behaviour = cannot_run(lambda torch: torch == "2.3.1", fails())
    found = api.run(world.write("bug.py", PLAIN), torch="2.4.1", good="2.3.1")
    assert (found.exit_code, found.doubt, found.reason, found.report) == (
        125,
        "not_run",
        "No wheel.",
        None,
    )


def cannot_run(releases, behaviour):
    def unless_missing(probe):
        if releases(probe.stack.torch):
            raise UnavailableError("No wheel.")
        return behaviour

    return unless_missing


def test_other_output_does_not_clear_a_report(world):
    world.by_release({"2.4.1": prints("tensor(2.)")})
    pasted = PLAIN.replace("(total)", "(total)  # tensor(7.5000)")
    assert run_issue(world, "2.4.1", error=None, script=pasted).doubt == "issue_incomplete"


def test_a_pass_does_not_clear_a_report_whose_good_release_is_broken(world):
    lacks = fails("AttributeError: module 'torch' has no attribute 'ones'")
    world.by_release({"2.3.1": lacks}, otherwise=prints("2"))
    said = "This gives a segmentation fault."
    found = run_issue(world, "2.4.1", said, error=None, flags={"good": "2.3.1"})
    assert (found.verdict, "2.3.1" in found.reason) == ("inconclusive", True)
    assert "Measured with the local runner, GPU mode none." in found.summary


def test_a_search_never_compares_the_reported_release_with_itself(world):
    world.by_release({"2.4.1": prints("tensor(7.5000)")}, otherwise=prints("tensor(2.)"))
    pasted = PLAIN.replace("(total)", "(total)  # tensor(7.5000)")
    name = world.write("issue.md", report("2.4.1", script=pasted, error=None))
    assert api.bisect(name, good="2.4.1", first="2.3.1", last="2.5.0").appeared.by == "2.4.1"


def test_the_reports_card_is_tried_after_a_blind_spot_too(world):
    error = "RuntimeError: cuDNN error: CUDNN_STATUS_NOT_SUPPORTED"
    blind = passes(events=events("computed"))
    world.behaviour = lambda probe: fails(error) if probe.gpu.capability == "7.5" else blind
    said = "```\nGPU models and configuration: GPU 0: Tesla T4\n```"
    script = PLAIN.replace("(2)", "(2).cuda()")
    found = run_issue(world, "2.4.1", said, script=script, error=error, flags={"gpu": "virtual"})
    assert found.verdict == "reproduced"


@pytest.mark.parametrize("command", [api.bisect, api.explain, api.shrink])
def test_a_good_side_that_cannot_be_run_is_not_blamed_on_the_bad_one(world, command):
    world.behaviour = cannot_run(lambda torch: torch == "2.3.1", fails())
    found = command(world.write("bug.py", PLAIN), bad="2.4.1", good="2.3.1")
    assert (found.exit_code, found.doubt, found.reason) == (125, "not_run", "No wheel.")
