"""What the runner of a suite noted, as the outcome of each test."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from torchrepro.evidence.records import Data, Raised, TestOutcome
from torchrepro.probing.notes import cleaned, lines_of


class _Entry(Data):
    test: str
    outcome: str  # collected, started, failed, skipped or finished
    why: str = ""
    error: Raised | None = None


def outcomes_from(log: str, clean: Callable[[str], str]) -> tuple[TestOutcome, ...]:
    entries: defaultdict[str, list[_Entry]] = defaultdict(list)
    for entry in lines_of(_Entry, log):
        entries[entry.test].append(entry)
    return tuple(_outcome(test, found, clean) for test, found in entries.items())


def _outcome(test: str, entries: Sequence[_Entry], clean: Callable[[str], str]) -> TestOutcome:
    """One that fails in its teardown or in a subtest has failed, whatever else was noted."""
    name, noted = clean(test), {each.outcome: each for each in reversed(entries)}
    if error := next((each.error for each in entries if each.error), None):
        return TestOutcome(test=name, outcome="failed", error=cleaned(error, clean))
    if "failed" in noted:
        return TestOutcome(test=name, outcome="failed", why=clean(noted["failed"].why))
    if "skipped" in noted:
        return TestOutcome(test=name, outcome="skipped", why=clean(noted["skipped"].why))
    if "finished" in noted:
        return TestOutcome(test=name, outcome="passed")
    return TestOutcome(test=name, outcome="unfinished" if "started" in noted else "not reached")
