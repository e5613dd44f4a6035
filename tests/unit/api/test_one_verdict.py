"""The same records get the same verdict from every command and from a lab."""

import pytest
from conftest import Notes
from worlds import SCRIPT, WORDS, events, fails, passes, report

from torchrepro import api
from torchrepro.evidence.records import Observation
from torchrepro.labs.lab import load_lab
from torchrepro.report.index import load_report

BAD, LATER = "2.4.1", "2.5.0"
COMPUTED = events("hooked", "computed", "read", "checked")
LAB = f"""
title = "A sum"
torch = "{BAD}"
script = "bug.py"
match = "{WORDS}"

[[experiment]]
id = "later"
change = "A later torch"
torch = "{LATER}"
expect = "absent"

[[timeline]]
id = "both"
title = "Both"
from = "{BAD}"
to = "{LATER}"
"""


@pytest.mark.parametrize(
    ("later", "verdict"),
    [
        (passes(events=COMPUTED), "absent"),  # only because virtual GPUs have shown the bug
        (passes(), "absent"),
        (fails(events=COMPUTED), "reproduced"),
        (fails("ModuleNotFoundError: No module named 'six'"), "inconclusive"),
        (passes(events=events("skipped", "readback")), "inconclusive"),
        (passes(left_early="bug.py:2"), "inconclusive"),
        (Observation(timed_out_after=300), "inconclusive"),
    ],
)
def test_the_same_records_get_one_verdict(world, later, verdict):
    world.by_release({BAD: fails(events=COMPUTED), LATER: later})
    script, issue = world.write("bug.py", SCRIPT), world.write("issue.md", report(BAD))
    world.write("labs/sum/bug.py", SCRIPT)
    world.write("labs/sum/lab.toml", LAB)
    virtual, span = {"gpu": "virtual"}, {"first": BAD, "last": LATER}
    words = {"match": WORDS, **virtual}
    # `explain` and `shrink` go on only if their good side is absent.
    by_exit_code = {0: "absent", 1: "reproduced", 125: "inconclusive"}

    def run(target, **options):
        api.run(target, torch=BAD, **options)
        return api.run(target, torch=LATER, **options).verdict

    def explain():
        found = api.explain(script, bad=BAD, good=LATER, out="explain", **words)
        return "absent" if found.report else by_exit_code[found.exit_code]

    lab = api.run("sum", timeline=True, **virtual)
    stored = load_report(load_lab(world.folder / "labs/sum"), world.folder / "reports", Notes())
    verdicts = {
        "run": run(script, out="run", **words),
        "run with a report": run(issue, out="issue", **virtual),
        "bisect": api.bisect(script, out="bisect", **span, **words).probes[-1].verdict,
        "explain": explain(),
        "shrink": by_exit_code[
            api.shrink(script, bad=BAD, good=LATER, out="shrink", **words).exit_code
        ],
        "triage": api.triage(issue, out="triage", **span, **virtual).newest,
        "check": api.check("sum", torch=LATER, **virtual).labs[0].verdict,
        "experiment": lab.experiments[1].verdict,
        "stored experiment": stored.findings[1].judgement.verdict,
        "timeline": stored.timelines[0].history.state(1),
    }
    assert verdicts == dict.fromkeys(verdicts, verdict)
    assert str(lab.report) == "reports/sum.md"


def test_virtual_gpus_that_never_showed_the_bug_clear_it_in_no_command(world):
    world.by_release({}, otherwise=passes(events=COMPUTED))
    script, issue = world.write("bug.py", SCRIPT), world.write("issue.md", report(BAD))
    world.write("labs/sum/bug.py", SCRIPT)
    world.write("labs/sum/lab.toml", LAB)
    results = [
        api.run(script, torch=LATER, match=WORDS, gpu="virtual"),
        api.run("sum", gpu="virtual"),
        api.bisect(script, first=BAD, last=LATER, match=WORDS, gpu="virtual"),
        api.explain(script, bad=BAD, good=LATER, match=WORDS, gpu="virtual"),
        api.shrink(script, bad=BAD, match=WORDS, gpu="virtual"),
        api.triage(issue, gpu="virtual"),
    ]
    assert {each.doubt for each in results} == {"cpu_values"}
    assert api.check("sum", torch=LATER, gpu="virtual").labs[0].verdict == "inconclusive"
