"""Why a report's bug was not shown, and the one question to its author that would settle it."""

import re
from dataclasses import replace

from torchrepro.diagnosis.diagnosis import Diagnosis, ReadingOfIssue
from torchrepro.diagnosis.issue import setups
from torchrepro.diagnosis.issue.trials import Trial
from torchrepro.evidence import failures
from torchrepro.issues.issue import Issue
from torchrepro.probing.prober import Prober
from torchrepro.settings.case import Case
from torchrepro.settings.from_issue import ReleasesToTry
from torchrepro.text import one_line
from torchrepro.verdicts.doubts import DUE_TO_THE_GPU_MODE, Doubt, DoubtKind
from torchrepro.verdicts.signatures import Signature
from torchrepro.verdicts.symptoms.error import ErrorSymptom

_LOOKS_UP_ITS_SOURCE = re.compile(
    r"torch\.compile|_dynamo|jit\.script|export\(|spawn\(|num_workers"
)
_A_CHECKER = re.compile(r"\b(mypy|pyright|pylance|pylint|pyrefly|pycharm)\b", re.IGNORECASE)
_WHOLE_SCRIPT = "Could you post the whole script as you ran it, with all that it printed?"
_RUNS_BY_ITSELF = "Could you post a script that runs by itself, and makes its own inputs?"
_ON_THE_CPU = "Does it also happen with every tensor on the CPU? If not, it needs a real card."


def of_its_code(case: Case, issue: Issue) -> Diagnosis:
    """For a report of which no script can be run."""
    best = issue.candidates[0]
    doubt = Doubt(DoubtKind.ISSUE_INCOMPLETE, f"the report's code {best.lacks}")
    found = Diagnosis.without_a_run(case.request, doubt)
    return replace(found, reading=ReadingOfIssue(best, question=_RUNS_BY_ITSELF))


def of_a_miss(prober: Prober, issue: Issue, chosen: ReleasesToTry, trial: Trial) -> Diagnosis:
    found, match, complaint = trial.found, trial.match, issue.complaint
    if (record := found.record) is None:
        return replace(found, reading=ReadingOfIssue(trial.candidate))
    if complaint and not match and not found.was_compared:
        found = found.remarking(f"The report's own error is {one_line(complaint.words)}")
        if found.verdict == "absent" and not found.has_a_symptom:
            # Its words tell whether this GPU mode could have raised it.
            words = ErrorSymptom(Signature(complaint.patterns, derived=True))
            judged = found.request.looking_for(words).judge([record], prober.given.values())
            found = found.doubted(judged.doubt) if judged.doubt else found
    if match and match.guess and found.verdict == "reproduced":
        doubt, question = _about_a_guess(trial)
    elif found.judgement.doubt:
        doubt, question = _about_a_doubt(issue, chosen, trial, found.judgement.doubt)
    else:
        lacking, question = _what_may_be_lacking(issue, chosen, trial)
        sentence = f"the bug did not show ({_what_it_did(found)}), but {lacking}"
        doubt = Doubt(DoubtKind.ISSUE_INCOMPLETE, sentence)
    return replace(found.doubted(doubt), reading=ReadingOfIssue(trial.candidate, question=question))


def _about_a_guess(trial: Trial) -> tuple[Doubt, str]:
    assert trial.match
    kind, reason = trial.match.symptom.name, trial.found.judgement.reason.rstrip(".")
    step = (
        "give its words with --match"
        if kind == "error"
        else "give --good with a release that works"
    )
    unless = ", and no release is known to be free of it" * (trial.match.confirmer != "the user")
    sentence = f"{reason}. That {kind} {trial.match.guess}{unless}; if it is the bug, {step}"
    question = f"Is the {kind} shown here the bug that you mean? If not, could you paste yours?"
    return Doubt(DoubtKind.UNCONFIRMED, sentence), question


def _about_a_doubt(
    issue: Issue, chosen: ReleasesToTry, trial: Trial, doubt: Doubt
) -> tuple[Doubt, str]:
    assert trial.found.record
    seen = trial.found.record.observation
    if lacks := trial.candidate.lacks:
        sentence = f"the report's code {lacks}, and with a guess at that: {doubt}"
        return Doubt(DoubtKind.ISSUE_INCOMPLETE, sentence), _RUNS_BY_ITSELF
    if doubt.kind in DUE_TO_THE_GPU_MODE:
        return doubt, _ON_THE_CPU
    if doubt.kind in (DoubtKind.TIME_LIMIT, DoubtKind.MEMORY_LIMIT):
        return doubt, "Does it also happen with smaller inputs, or fewer steps?"
    if doubt.kind is DoubtKind.CHANCE:
        return doubt, "Could you fix its inputs, and have it print a check of its result?"
    if trial.lacks_something or doubt.kind in (DoubtKind.SETUP, DoubtKind.WITHHELD):
        return doubt, _RUNS_BY_ITSELF
    if failures.lacks_the_api(seen) or issue.versions.platform:
        return doubt, _what_may_be_lacking(issue, chosen, trial)[1]
    if doubt.kind is DoubtKind.OTHER_ERROR and not issue.complaint:
        advice = "(the report quotes no error; if that is it, give --match)"
        question = "Is the error shown here the bug that you mean? If not, could you paste yours?"
        return replace(doubt, sentence=f"{doubt} {advice}"), question
    return doubt, _WHOLE_SCRIPT


def _what_it_did(found: Diagnosis) -> str:
    assert found.record
    printed = " ".join(text for each in found.record.observation.printed for text in each.texts)
    if found.was_compared or found.has_a_symptom:
        return found.judgement.reason
    return "the script ran to its end" + f', and printed "{one_line(printed, 150)}"' * bool(printed)


def _what_may_be_lacking(issue: Issue, chosen: ReleasesToTry, trial: Trial) -> tuple[str, str]:
    """The likeliest difference from its author's run, and what to ask."""
    found, versions = trial.found, issue.versions
    told = [each for each in issue.excerpts_for(trial.candidate) if each.role != "right"]
    if lacks := trial.candidate.lacks:
        return f"the report's code {lacks}, which was guessed", _RUNS_BY_ITSELF
    if checker := _A_CHECKER.search(" ".join(each.text for each in told if each.form == "prose")):
        pasted = next((f': "{one_line(e.text, 150)}"' for e in told if e.form == "block"), "")
        return (
            f"the report is about {checker[0]}, which was not run{pasted}",
            f"Does {checker[0]} still say so with the newest release of torch?",
        )
    has_a_claim = (
        issue.complaint or issue.symptom == "hang" or found.was_compared or found.has_a_symptom
    )
    if not has_a_claim and issue.symptom:
        return (
            "the report gives no release that works to check that against; give --good",
            "Is there a release of torch on which it does better?",
        )
    if not has_a_claim and not any(each.holds_output for each in told):
        return (
            "the report gives no error or output to check that against; give --good or --match",
            "What exactly does the script print or raise for you, and what did you expect?",
        )
    if versions.platform:
        return (
            f"the report is from {versions.platform}, which was not run",
            "Does it also happen on x86-64 Linux, with the wheel from PyPI?",
        )
    if not chosen.is_the_release and versions.torch:
        return (
            f"{versions.torch} itself was not run",
            "Does it also happen with a release from PyPI?",
        )
    if not chosen.is_the_release:
        return (
            "the report names no release; give --torch or --date",
            "Which torch do you have? `python -m torch.utils.collect_env` prints that.",
        )
    if guessed := setups.guessed_packages(found.request):
        return (
            f"the report's {guessed[0]} is not known or cannot be had; give it with --with",
            f"Which version of {guessed[0]} do you have?",
        )
    if issue.is_from_a_notebook and _LOOKS_UP_ITS_SOURCE.search(trial.candidate.code):
        return (
            "the report is from a notebook, where code has no source file",
            "Does it also happen when you run the code as a script?",
        )
    if found.record and found.record.setup.gpu.mode == "virtual":
        card = "".join((versions.gpus or ())[:1]) or "a real card"
        return f"its author had {card}, and these GPUs are virtual; use a real card", _ON_THE_CPU
    cpu = found.record.setup.cpu if found.record else None
    may_be_a_kernels = not issue.complaint or issue.complaint.is_a_crash
    if (
        may_be_a_kernels
        and versions.cpu == "AVX-512"
        and cpu
        and "avx512" not in cpu.instructions.lower()
    ):
        return (
            "its author's CPU has AVX-512, and this one has not; use one that has",
            "Does it also happen with ATEN_CPU_CAPABILITY=avx2 and ONEDNN_MAX_CPU_ISA=AVX2 set?",
        )
    return "its author saw it, so a step or a setting of theirs may be missing", _WHOLE_SCRIPT
