"""Looking for one run in its bug report. It runs nothing."""

from dataclasses import replace
from itertools import islice

from torchrepro.diagnosis.issue import errors
from torchrepro.diagnosis.issue.match import Match, RunOfIssue
from torchrepro.diagnosis.issue.output import OutputOfRun
from torchrepro.issues import complaints
from torchrepro.verdicts.symptoms import SymptomName
from torchrepro.verdicts.symptoms.hang import HangSymptom, hang_in

_OPENING = 3  # clauses, in which a report says what it is about


def recognise(run: RunOfIssue, only: SymptomName | None = None) -> Match | None:
    """The surest match, or else a guess."""
    quoted = [*errors.quoted_errors(run)]
    output = OutputOfRun(run, [excerpt for excerpt, _ in quoted])
    printed, seen = output.match(), run.record.observation
    # A script that catches an error may be showing that a second call does not raise it.
    contradicted = [each.excerpt for each in output.overlaps if each.missing]
    has_failed = seen.exit_code != 0
    ended_by = [match for _, match in quoted if has_failed]
    caught = [match for excerpt, match in quoted if not has_failed and excerpt not in contradicted]
    is_only_the_error = printed is not None and "\n" not in printed.words
    failure = errors.unquoted_failure(run)
    is_pasted = any(
        each.missing and each.weight and each.role != "right" for each in output.overlaps
    )
    if failure and is_pasted and not (run.complaints or failure.guess):
        failure = replace(failure, guess="is not the output that it pastes")
    warning = None if is_pasted else errors.quoted_warning(run)
    opening = [run.issue.title, *islice(complaints.facts_in(run.excerpts), _OPENING)]
    is_about_a_warning = any("warn" in each.lower() for each in opening)
    found = [
        *ended_by,
        *(caught if is_only_the_error else ()),
        warning if is_about_a_warning else None,
        printed,
        *caught,
        failure,
        _hang(run),
        warning,
    ]
    wanted = [each for each in found if each and only in (None, each.symptom.name)]
    return min(wanted, key=lambda each: bool(each.guess), default=None)


def _hang(run: RunOfIssue) -> Match | None:
    stall = hang_in(run.record)
    if stall is None or run.issue.symptom != "hang":
        return None
    said = (e for e in complaints.facts_in(run.excerpts) if complaints.SILENT["hang"].search(e))
    guess = "may only be slow" if run.issue.versions.good else ""
    return Match(HangSymptom(stall.statement), next(said, "a hang"), guess, "the good release")
