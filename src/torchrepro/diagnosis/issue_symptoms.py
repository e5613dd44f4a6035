"""Looking on one set-up for what a bug report describes, and settling on the symptom that shows."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher

from torchrepro.diagnosis.comparison import by_comparing
from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.diagnosis.one_side import by_running, signature_of
from torchrepro.errors import UsageError
from torchrepro.evidence import failures, tracebacks
from torchrepro.evidence.records import Record
from torchrepro.issues.issue import Complaint, Issue, is_titled_after, underlined
from torchrepro.probing.prober import Prober
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.settings.case import Case
from torchrepro.settings.from_issue import HANGS_AFTER, good_release, on_release
from torchrepro.stacks.spec import StackSpec
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.input_checks import is_a_check_of_its_input
from torchrepro.verdicts.setup_failures import setup_problem
from torchrepro.verdicts.signatures import Signature, own_lines
from torchrepro.verdicts.symptoms import SymptomName
from torchrepro.verdicts.symptoms.differences import count_noise, output_of
from torchrepro.verdicts.symptoms.error import ErrorSymptom
from torchrepro.verdicts.symptoms.pasted_output import PastedOutput
from torchrepro.verdicts.symptoms.watch import Watch

_ALIKE = 0.85  # of two errors' characters, for them to be one error in other words


def symptom_of_issue(prober: Prober, case: Case, issue: Issue) -> Diagnosis:
    """Each thing that the report gives to go by is tried, the surest first. Flags win over it."""
    tried: list[Diagnosis] = []
    for found in _attempts(prober, case, issue):
        # A miss clears nothing while another attempt cannot be made.
        if found.verdict == "reproduced" or found.record is None:
            return found
        tried.append(found)
    return tried[0] if tried else _with_nothing_to_go_by(prober, case, issue)


def _attempts(prober: Prober, case: Case, issue: Issue) -> Iterator[Diagnosis]:
    complaint, symptom = issue.complaint, case.settings.symptom or issue.symptom
    if case.request.symptom.is_specific:
        yield by_comparing(prober, case) if case.good else by_running(prober, case)
        return
    good = _good_stack(case, issue)
    if complaint and symptom in (None, "error"):
        yield (found := _by_its_complaint(prober, case, issue, complaint))
        if complaint.is_pasted:
            if good and found.verdict == "inconclusive":  # it may fail in other words here
                yield _compared(prober, case, good, "error")
            return
    if symptom == "hang":
        limit = case.settings.hangs_after or (None if good else HANGS_AFTER)
        patient = replace(case, settings=replace(case.settings, hangs_after=limit))
        yield _compared(prober, patient, good, "hang")
        return
    pasted = _by_its_output(prober, case, issue, good) if symptom in (None, "output") else None
    if pasted and (pasted.verdict == "reproduced" or not good):
        yield pasted
    if good:
        yield _unless_the_sides_are_swapped(prober, _compared(prober, case, good, symptom), pasted)


def _unless_the_sides_are_swapped(
    prober: Prober, compared: Diagnosis, pasted: Diagnosis | None
) -> Diagnosis:
    """The output that a report complains of must not be the one of the release taken as good."""
    good = compared.good_stack
    if compared.verdict != "reproduced" or not (good and pasted and pasted.verdict != "reproduced"):
        return compared
    if prober.run(pasted.request.on(good)).judgement.verdict != "reproduced":
        return compared
    sentence = (
        f"{compared.judgement.reason}, but the output in the report is that of {good.title}, which "
        "was taken as the one that works; say which is which with --torch and --good"
    )
    return compared.doubted(Doubt(DoubtKind.UNCONFIRMED, sentence))


def _good_stack(case: Case, issue: Issue) -> StackSpec | None:
    good = case.good
    if good is None and (named := good_release(issue)):
        good = on_release(case.request, named, python=case.settings.python)
    is_another = good and (case.settings.other_axes or good.torch != case.request.stack.torch)
    return good if is_another else None


def _compared(
    prober: Prober, case: Case, good: StackSpec | None, symptom: SymptomName | None
) -> Diagnosis:
    settings = replace(case.settings, symptom=symptom)
    label = case.good_label if good == case.good else ""
    try:
        return by_comparing(prober, replace(case, settings=settings, good=good, good_label=label))
    except UsageError as error:  # as for time on virtual GPUs
        if case.settings.symptom:
            raise
        return by_running(prober, case).doubted(Doubt(DoubtKind.NOT_COMPARABLE, str(error)))


def _by_its_complaint(prober: Prober, case: Case, issue: Issue, complaint: Complaint) -> Diagnosis:
    words = ErrorSymptom(Signature(complaint.patterns, derived=complaint.is_failure))
    found = by_running(prober, case.with_request(case.request.looking_for(words)))
    if found.record is None:
        return found
    seen = found.record.observation
    if (
        found.verdict == "reproduced"
        and issue.says_an_error_is_missing
        and is_a_check_of_its_input(seen)
    ):
        sentence = (
            f"it raises the quoted error ({found.judgement.reason}), but the report says that "
            "the bug is an error which is not raised; if this one is the bug, give --match"
        )
        return found.doubted(Doubt(DoubtKind.UNCONFIRMED, sentence))
    if found.verdict == "reproduced" and complaint.is_vague:
        return _with_exact_words(prober, found, found.record)
    if found.verdict == "inconclusive" and failures.failure(seen):
        likeness = SequenceMatcher(None, failures.ending(seen)[:200], complaint.words[:200]).ratio()
        if likeness >= _ALIKE:
            found = _if_confirmed(prober, case, issue, found, "is nearly the quoted one")
        return found.remarking(f"The report's own error is {complaint.words}")
    return found


def _by_its_output(
    prober: Prober, case: Case, issue: Issue, good: StackSpec | None
) -> Diagnosis | None:
    try:
        symptom = PastedOutput(issue.output, case.tolerance)
    except UsageError:  # nothing in it tells one run from another
        return None
    found = by_running(
        prober, case.with_request(case.request.watched(Watch()).looking_for(symptom))
    )
    if good and found.verdict == "reproduced":
        is_there_too = prober.run(found.request.on(good)).judgement.verdict == "reproduced"
        return None if is_there_too else found
    if found.verdict == "absent":
        shaken = prober.run(case.request.watched(Watch(shaken=True)), 1).record
        runs = [output_of(each) for each in (found.record, shaken) if each]
        if count_noise(runs, case.tolerance) > count_noise(runs[:1], case.tolerance):
            sentence = (
                "it prints other values than were reported, and others on each run; give "
                "--good with a release that works"
            )
            return found.doubted(Doubt(DoubtKind.CHANCE, sentence))
    return found


def _with_nothing_to_go_by(prober: Prober, case: Case, issue: Issue) -> Diagnosis:
    found = by_running(prober, case.with_request(case.request.watched(Watch())))
    if found.record is None:
        return found
    if (doubt := found.judgement.doubt) is None:
        lacking = "no release that works" if issue.symptom else "no error or output"
        sentence = (
            f"the script ran to its end, and the report gives {lacking} to check that against; "
            "ask its author for one, or give --good or --match"
        )
        return found.doubted(Doubt(DoubtKind.ISSUE_INCOMPLETE, sentence))
    if why := _why_it_is_the_reported_error(issue, case.request.script, found.record):
        return _if_confirmed(prober, case, issue, found, why)
    advice = "(the report quotes no error; if that is it, give --match)"
    return found.doubted(replace(doubt, sentence=f"{doubt} {advice}"))


def _why_it_is_the_reported_error(issue: Issue, script: Reproducer, record: Record) -> str | None:
    error, files = failures.failure(record.observation), script.files
    lines = {
        files[file].decode(errors="replace").split("\n")[line - 1].strip()
        for file, line in (own_lines(error) if error else ())
        if file in files and line <= files[file].count(b"\n")
    }
    message = tracebacks.root_error(error)[1] if error else ""
    is_underlined = issue.pointed_at and underlined(message) == issue.pointed_at
    if lines & issue.failing_lines or is_underlined:
        return "was raised at the line that it blames"
    return "fits its title" if is_titled_after(issue.title, failures.headline(message)) else None


def _if_confirmed(
    prober: Prober, case: Case, issue: Issue, found: Diagnosis, likeness: str
) -> Diagnosis:
    """An error that is not the quoted one is the bug only if another release is free of it."""
    record = found.record
    if record is None or setup_problem(record) or failures.lacks_the_api(record.observation):
        return found
    taken, newest = _with_exact_words(prober, found, record), case.newest
    if taken.verdict != "reproduced":
        return found
    good = _good_stack(case, issue)
    if good is None and newest and newest != case.request.stack.torch:
        good = on_release(case.request, newest, python=case.settings.python)
    if good and prober.run(taken.request.on(good)).judgement.verdict == "absent":
        return taken.remarking(
            f"This error {likeness}, and {good.title} is free of it, so it is taken as the bug."
        )
    sentence = (
        f"{taken.judgement.reason.rstrip('.')}. That error {likeness}, but no release is known "
        "to be free of it; if it is the bug, give its words with --match"
    )
    return found.doubted(Doubt(DoubtKind.UNCONFIRMED, sentence))


def _with_exact_words(prober: Prober, found: Diagnosis, record: Record) -> Diagnosis:
    words = ErrorSymptom(signature_of(found.request.script, record))
    exact = Diagnosis.of_runs(prober, found.request.looking_for(words), found.runs)
    return exact if exact.verdict == "reproduced" else found
