"""What the runner of a suite noted, as the outcome of each test."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from torchrepro.evidence.records import Data, Raised, TestOutcome
from torchrepro.probing.notes import cleaned, lines_of


class _Entry(Data):
    test: str
    outcome: str  # as torchrepro_suite.py names each step
    why: str = ""
    error: Raised | None = None


def outcomes_from(log: str, clean: Callable[[str], str]) -> tuple[TestOutcome, ...]:
    entries: defaultdict[str, dict[str, _Entry]] = defaultdict(dict)
    for entry in lines_of(_Entry, log):
        if entry.outcome == "rerun":  # a plugin gives it another try, and only the last counts
            entries[entry.test] = {"started": entry}
        entries[entry.test].setdefault(entry.outcome, entry)
    return tuple(
        _outcome(clean(test), noted, clean)
        for test, noted in entries.items()
        if "loaded" not in noted or noted.keys() & {"failed", "skipped"}
    )


def _outcome(test: str, noted: Mapping[str, _Entry], clean: Callable[[str], str]) -> TestOutcome:
    """One that fails in its teardown or in a subtest has failed, whatever else was noted."""
    if "failed" in noted and "raised" in noted and (error := noted["raised"].error):
        return TestOutcome(test=test, outcome="failed", error=cleaned(error, clean))
    if "failed" in noted:
        return TestOutcome(test=test, outcome="failed", why=clean(noted["failed"].why))
    if "skipped" in noted:
        return TestOutcome(test=test, outcome="skipped", why=clean(noted["skipped"].why))
    if "finished" in noted:
        return TestOutcome(test=test, outcome="passed")
    return TestOutcome(test=test, outcome="unfinished" if "started" in noted else "not reached")
