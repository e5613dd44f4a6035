"""Establishing a bug report's bug: on which releases it is looked for, and what a miss means."""

import re
from collections.abc import Sequence
from dataclasses import replace

from torchrepro.diagnosis import issue_setups
from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.diagnosis.issue_symptoms import symptom_of_issue
from torchrepro.evidence import failures
from torchrepro.issues.issue import Issue
from torchrepro.probing.prober import Prober
from torchrepro.settings.case import Case
from torchrepro.settings.from_issue import ReleasesToTry, on_release, releases_to_try
from torchrepro.stacks.catalogue import Release, releases
from torchrepro.verdicts.doubts import Doubt, DoubtKind

_LOOKS_UP_ITS_SOURCE = re.compile(
    r"torch\.compile|_dynamo|jit\.script|export\(|spawn\(|num_workers"
)


def by_issue(prober: Prober, case: Case, issue: Issue) -> Diagnosis:
    """On the stack that the caller chose, and otherwise on the reported one.

    Its author saw something, so a miss clears a stack only once another has shown the bug.
    """
    if not (case.is_given_as_bad or case.settings.is_set_by_user("stack")):
        return _as_reported(prober, case, issue)
    if isinstance(release := case.request.stack.torch, Release):
        found = _on_any(prober, case, issue, [release])
    else:
        found = symptom_of_issue(prober, case, issue)
    if found.verdict != "absent":
        return found
    prober.progress.note("Running the reported release, to see that the bug can show here at all.")
    reported = _as_reported(prober, replace(case, good=None), issue)
    if doubt := reported.judgement.doubt:
        is_own = reported.request.stack.torch == release
        where = f"it did not show here, nor on the reported {reported.request.stack.title}:"
        return found.doubted(doubt if is_own else doubt.after(where))
    request = replace(reported.request, stack=found.request.stack)
    return Diagnosis.of_runs(prober, request, [prober.run(request)])


def _as_reported(prober: Prober, case: Case, issue: Issue) -> Diagnosis:
    chosen = releases_to_try(issue, case.newest)
    case = replace(case, newest=case.newest or releases()[-1])
    found = _on_any(prober, case, issue, chosen.releases)
    if found.verdict != "reproduced" and not case.settings.python:
        found = _as_on_the_authors_machine(prober, case, issue, found)
    if found.verdict == "reproduced" and found.request.stack.torch != chosen.releases[0]:
        first, shown = chosen.releases[0].version, found.request.stack.title
        found = found.remarking(f"It did not show on {first}, and did on {shown}.")
    if found.verdict == "absent":
        lacking = _what_may_be_lacking(issue, chosen, found)
        sentence = f"the bug did not show ({found.judgement.reason}), but {lacking}"
        found = found.doubted(Doubt(DoubtKind.ISSUE_INCOMPLETE, sentence))
    return replace(found, remarks=(*filter(None, [chosen.why]), *found.remarks))


def _on_any(prober: Prober, case: Case, issue: Issue, chosen: Sequence[Release]) -> Diagnosis:
    """The first release that shows the bug; failing that, the one that tells most."""
    tried: list[Diagnosis] = []
    for release in chosen:
        stack = on_release(case.request, release, python=case.settings.python)
        tried.append(
            _with_what_can_be_had(prober, case.with_request(case.request.on(stack)), issue)
        )
        if tried[-1].verdict == "reproduced":
            return tried[-1]
    return max(tried, key=_how_far_it_got)


def _how_far_it_got(found: Diagnosis) -> int:
    if found.record is None:
        return 0
    return 1 if failures.lacks_the_api(found.record.observation) else 2


def _with_what_can_be_had(prober: Prober, case: Case, issue: Issue) -> Diagnosis:
    """With more where the script stopped for want of something, and less where pins fail."""
    found, request = symptom_of_issue(prober, case, issue), case.request
    record = found.record if found.verdict == "inconclusive" else None
    if record and (more := issue_setups.with_what_it_lacked(request, record.observation)):
        again = _with_what_can_be_had(prober, case.with_request(more[0]), issue)
        return again.remarking(f"It needed {more[1]}.") if again.record else found
    for fewer in () if found.record else issue_setups.without_pins(request, issue):
        if (again := symptom_of_issue(prober, case.with_request(fewer), issue)).record:
            names = ", ".join(fewer.stack.extras) or "no package"
            return again.remarking(f"The report's packages cannot be had; it ran with {names}.")
    return found


def _as_on_the_authors_machine(
    prober: Prober, case: Case, issue: Issue, missed: Diagnosis
) -> Diagnosis:
    usual = replace(case.request, stack=missed.request.stack, gpus=missed.request.gpus)
    closer = issue_setups.as_on_the_authors_machine(usual, issue)
    if closer is None:
        return missed
    added = [each for each in closer.stack.extras if each not in usual.stack.extras]
    what = "the report's Python and GPUs" + "".join(f", and {each}" for each in added)
    prober.progress.note(f"Trying again with {what}.")
    again = symptom_of_issue(prober, case.with_request(closer), issue)
    return (
        again.remarking(f"It showed only with {what}.") if again.verdict == "reproduced" else missed
    )


def _what_may_be_lacking(issue: Issue, chosen: ReleasesToTry, found: Diagnosis) -> str:
    """The likeliest difference from its author's run, and what to do or ask."""
    if platform := issue.versions.platform:
        return (
            f"the report is from {platform}, which was not run; ask its author whether x86-64 "
            "Linux with PyPI's build shows it too"
        )
    if not chosen.is_the_release and (named := issue.versions.torch):
        return f"{named} itself was not run; ask its author whether a release shows it too"
    if not chosen.is_the_release:
        return "the report names no release; give --torch"
    if guessed := issue_setups.guessed_packages(found.request):
        return f"the report's {guessed[0]} is not known or cannot be had; give it with --with"
    if issue.is_from_a_notebook and _LOOKS_UP_ITS_SOURCE.search(issue.script):
        return (
            "the report is from a notebook, where code has no source file; ask its author whether "
            "a script shows it too"
        )
    if found.record and found.record.setup.gpu.mode == "virtual":
        card = "".join((issue.versions.gpus or ())[:1]) or "a real card"
        return f"its author had {card}, and these GPUs are virtual; run it on such a card"
    return (
        "its author saw it, so a step or a setting of theirs may be missing; ask them for the "
        "whole script as they ran it"
    )
