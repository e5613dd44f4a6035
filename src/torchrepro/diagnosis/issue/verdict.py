"""From a report's trials to its verdict."""

import datetime
from collections.abc import Sequence
from dataclasses import replace

from torchrepro.diagnosis.comparison import by_comparing
from torchrepro.diagnosis.diagnosis import Diagnosis, ReadingOfIssue
from torchrepro.diagnosis.issue import gaps
from torchrepro.diagnosis.issue.match import Match
from torchrepro.diagnosis.issue.output import OutputOfRun
from torchrepro.diagnosis.issue.search import search
from torchrepro.diagnosis.issue.trials import Trial, Trials
from torchrepro.errors import UsageError
from torchrepro.issues import complaints
from torchrepro.issues.issue import Issue
from torchrepro.probing.prober import Prober
from torchrepro.settings.case import Case
from torchrepro.settings.from_issue import good_release, on_release, releases_to_try
from torchrepro.stacks.catalogue import Release, releases
from torchrepro.stacks.spec import StackSpec
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.symptoms import SymptomName
from torchrepro.verdicts.symptoms.clean_error import MissingError

_FOR_A_COMPARISON = 3  # probes, beyond the first of the bad side
_A_WHILE = datetime.timedelta(days=365)
_FOR_THE_REPORTED_RELEASE = 3


def by_issue(prober: Prober, case: Case, issue: Issue) -> Diagnosis:
    """On the stack that the caller chose, and otherwise on the reported one.

    Its author saw something, so a miss clears a stack only once another has shown the bug.
    """
    if not any(map(issue.can_be_run, issue.candidates)):
        return gaps.of_its_code(case, issue)
    trials = Trials(prober, case, issue)
    if not (case.is_given_as_bad or case.settings.is_set_by_user("stack")):
        return _as_reported(trials)
    torch, chosen = case.request.stack.torch, releases_to_try(issue, case.newest, case.oldest)
    also_named = (version.partition("+")[0] for version in issue.versions.also_named)
    is_reported = torch in chosen.releases[:1] or getattr(torch, "version", "") in also_named
    trials.kept_back = 0 if is_reported else _FOR_THE_REPORTED_RELEASE
    trial = _best_on(trials, [torch if isinstance(torch, Release) else None])
    if trial.shows_the_bug:
        return _read(trial)
    if is_reported or trial.match or not trial.ran_well:
        return gaps.of_a_miss(prober, issue, replace(chosen, is_the_release=True), trial)
    prober.progress.note("Running the reported release, to see that the bug can show here at all.")
    trials.case, trials.kept_back = replace(case, good=None), 1
    reported = _as_reported(trials)
    if doubt := reported.judgement.doubt:
        where = f"it did not show here, nor on the reported {reported.request.stack.title}:"
        return replace(trial.found.doubted(doubt.after(where)), reading=reported.reading)
    request = replace(reported.request, stack=trial.found.request.stack)
    return replace(
        Diagnosis.of_runs(prober, request, [prober.run(request)]), reading=reported.reading
    )


def _as_reported(trials: Trials) -> Diagnosis:
    case, issue = trials.case, trials.issue
    chosen = releases_to_try(issue, case.newest, case.oldest)
    trial = _best_on(trials, chosen.releases)
    found = (
        _read(trial) if trial.shows_the_bug else gaps.of_a_miss(trials.prober, issue, chosen, trial)
    )
    if trial.shows_the_bug and found.request.stack.torch != chosen.releases[0]:
        first, shown = chosen.releases[0].version, found.request.stack.title
        found = found.remarking(f"It did not show on {first}, and did on {shown}.")
    return replace(found, remarks=(*filter(None, [chosen.why]), *found.remarks))


def _best_on(trials: Trials, chosen: Sequence[Release | None]) -> Trial:
    """The first that shows the bug; failing that, the one that tells most."""
    case, issue, first, kept_back = trials.case, trials.issue, len(trials.made), trials.kept_back
    may_compare = bool(case.good or (good_release(issue) and not issue.complaint))
    trials.kept_back += _FOR_A_COMPARISON if may_compare else 0
    for trial in search(trials, chosen):
        trial = _confirmed(trials, trial)
        if trial.shows_the_bug:
            return (
                _compared(trials, trial) if case.good and _good_shows_it(trials, trial) else trial
            )
        if issue.symptom in ("time", "memory") and trial.ran_well:
            break  # no further run of one side could show it
    trials.kept_back = kept_back
    # A run on the CPU says nothing against a bug of the GPU.
    made = trials.made[first:] or trials.made
    made = [e for e in made if e.match or issue.is_vouched_for(e.candidate)] or made
    best = max(made, key=lambda each: (each.progress, each.request.gpus == made[0].request.gpus))
    is_open = best.found.record and not (best.match and not best.match.guess)
    return _compared(trials, best) if may_compare and is_open else best


def _confirmed(trials: Trials, trial: Trial) -> Trial:
    """A guess is the bug if a release that should work is free of it."""
    match, found = trial.match, trial.found
    is_faint = found.judgement.is_doubted({DoubtKind.UNCONFIRMED})
    if not match or match.confirmer == "the user" or not trials.has_room_for(1):
        return trial
    if match.symptom.name == "error" and not (trials.issue.complaint or _is_placed(trials)):
        return trial  # a release that was only sampled may be too old for the script
    if not is_faint and not (match.guess and found.verdict == "reproduced"):
        return trial
    for other in _should_work(trials, trial, match):
        there = trials.prober.run(found.request.on(other)).judgement.verdict
        if there == "absent":
            break
        if there == "reproduced" or not trials.has_room_for(1):
            return trial
    else:
        return trial
    again = Diagnosis.of_runs(trials.prober, found.request, found.runs)
    why = match.guess or "is silenced by the script"
    is_free = f"{other.title} is free of it"
    remark = f"This {match.symptom.name} {why}, and {is_free}, so it is taken as the bug."
    found = replace(again, remarks=(*found.remarks, remark))
    return replace(trial, found=found, match=replace(match, guess=""))


def _should_work(trials: Trials, trial: Trial, match: Match) -> list[StackSpec]:
    """The good release; or else the newest, and one between, since an old script may not run."""
    if good := _good_stack(trials, trial):
        return [good]
    case, torch = trials.case, trial.request.stack.torch
    newest = case.newest or releases()[-1]
    if match.confirmer == "the good release" or newest == torch:
        return []
    since = torch.date + _A_WHILE if isinstance(torch, Release) else newest.date
    between = [each for each in releases() if since < each.date < newest.date][:1]
    return [on_release(trial.request, e, python=case.settings.python) for e in (newest, *between)]


def _is_placed(trials: Trials) -> bool:
    issue, case = trials.issue, trials.case
    is_chosen = case.is_given_as_bad or case.settings.is_set_by_user("stack")
    return bool(issue.versions.torch or issue.date or is_chosen)


def _good_shows_it(trials: Trials, trial: Trial) -> bool:
    good, found = _good_stack(trials, trial), trial.found
    if good is None or found.was_compared:
        return False
    is_stated = trial.request.symptom.is_specific
    if is_stated or found.request.symptom.name != "output":
        return is_stated
    return trials.prober.run(found.request.on(good)).judgement.verdict == "reproduced"


def _compared(trials: Trials, trial: Trial) -> Trial:
    """For a bug whose report pastes nothing that the run has, and names a release that works."""
    case, issue, good = trials.case, trials.issue, _good_stack(trials, trial)
    if good is None or not (
        case.good or (trial.ran_well and issue.is_vouched_for(trial.candidate))
    ):
        return trial
    # Only the user's --good asks for any difference at all.
    reported: SymptomName | None = "error" if issue.complaint else None if case.good else "output"
    symptom = case.settings.symptom or issue.symptom or reported
    settings = replace(case.settings, symptom=symptom)
    label = case.good_label if case.good else ""
    sides = replace(case, request=trial.request, settings=settings, good=good, good_label=label)
    try:
        found = by_comparing(trials.prober, sides)
    except UsageError as error:  # as for time on virtual GPUs
        if case.settings.symptom:
            raise
        found = trial.found.doubted(Doubt(DoubtKind.NOT_COMPARABLE, str(error)))
    is_wanted = case.settings.symptom or complaints.misses_an_error(issue.excerpts)
    if isinstance(found.request.symptom, MissingError) and not is_wanted:
        sentence = (
            f"{found.judgement.reason}; if the bug is that missing error, add --symptom output"
        )
        found = found.doubted(Doubt(DoubtKind.NOT_COMPARABLE, sentence))
    on_good = found.good.records[:1] if found.good and not trial.match else []
    matches = (trials.match_in(trial.candidate, trial.request, each) for each in on_good)
    if found.verdict == "reproduced" and any(each and not each.guess for each in matches):
        sentence = (
            f"{found.judgement.reason}, but the output in the report is that of {good.title}, "
            "which was taken as the one that works; say which is which with --torch and --good"
        )
        found = found.doubted(Doubt(DoubtKind.UNCONFIRMED, sentence))
    elif found.verdict == "reproduced" and _is_another_output(trials, trial, found):
        sentence = (
            f"{found.judgement.reason}, but that is not the output which the report pastes; if "
            f"this difference is the bug, add --good {good.title}"
        )
        found = found.doubted(Doubt(DoubtKind.UNCONFIRMED, sentence))
    return replace(trial, found=found, match=None)


def _is_another_output(trials: Trials, trial: Trial, found: Diagnosis) -> bool:
    """Releases differ in much, so only the user's --good makes any difference the bug."""
    if trials.case.good or found.request.symptom.name != "output" or not found.record:
        return False
    run = trials.run_of(trial.candidate, trial.request, found.record)
    return OutputOfRun(run, raised=()).contradicts_the_report


def _good_stack(trials: Trials, trial: Trial) -> StackSpec | None:
    case, good = trials.case, None
    if case.good:
        good = case.with_packages_of(trial.candidate, case.good)
    elif named := good_release(trials.issue):
        good = on_release(trial.request, named, python=case.settings.python)
    is_another = good and (case.settings.other_axes or good.torch != trial.request.stack.torch)
    return good if is_another else None


def _read(trial: Trial) -> Diagnosis:
    words = trial.match.words if trial.match else ""
    return replace(trial.found, reading=ReadingOfIssue(trial.candidate, words))
