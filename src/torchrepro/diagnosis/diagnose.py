"""The one way in which every command and lab establishes a bug."""

from collections.abc import Iterator, Sequence

from torchrepro.diagnosis.comparison import by_comparing
from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.diagnosis.issue.verdict import by_issue
from torchrepro.diagnosis.one_side import by_its_failure, by_running
from torchrepro.probing.prober import Prober
from torchrepro.settings.case import Case


def diagnose(prober: Prober, case: Case) -> Diagnosis:
    """What cannot be run is inconclusive, unless the symptom was to be taken from its failure."""
    if case.issue:
        return by_issue(prober, case, case.issue)
    if case.needs_comparing:
        return by_comparing(prober, case)
    if case.is_given_as_bad and not case.request.symptom.is_specific:
        return by_its_failure(prober, case)
    return by_running(prober, case)


def diagnose_each(prober: Prober, cases: Sequence[Case]) -> Iterator[Diagnosis]:
    """In order, for a lab's experiments. Those that need only one run go side by side."""
    results = prober.run_all([(each.request, 0) for each in cases if not each.needs_comparing])
    for case in cases:
        if case.needs_comparing:
            yield diagnose(prober, case)
        else:
            yield Diagnosis.of_runs(prober, case.request, [next(results)])
