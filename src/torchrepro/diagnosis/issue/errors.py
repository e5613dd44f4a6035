"""Whether the error, the crash or the warning of a run is in its report."""

import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import islice

from torchrepro.diagnosis.issue.match import Match, RunOfIssue
from torchrepro.diagnosis.issue.quotations import Quotation, quotation_of
from torchrepro.diagnosis.one_side import signature_of
from torchrepro.evidence import failures, tracebacks
from torchrepro.evidence.records import Observation, Raised
from torchrepro.issues import complaints, phrases
from torchrepro.issues.comments import comments_in
from torchrepro.issues.issue import Excerpt
from torchrepro.source.syntax import tree_of
from torchrepro.verdicts.controls import is_a_failed_check
from torchrepro.verdicts.input_checks import is_a_check_of_its_input
from torchrepro.verdicts.setup_failures import setup_problem
from torchrepro.verdicts.signatures import Signature, own_lines
from torchrepro.verdicts.symptoms.error import ErrorSymptom

_ALIKE = 0.85  # of two errors' characters, for them to be one error in other words
_MOST_ERRORS = _MOST_QUOTATIONS = 20
_A_CHECK = re.compile(r"\s*(assert\b|[\w.]*(assert\w+|gradcheck)\()")
_QUOTED_NAME = re.compile(r"""['"`]([A-Za-z_][\w:.]*)['"`]""")
_WARNING = re.compile(r"\b([A-Z]\w*Warning): +(.+)")
_A_CRASH = re.compile(r"\bcrash\w*|core dump\w*|kernel (dies|died)", re.IGNORECASE)
_A_FAILURE = re.compile(
    r"\b(errors?|exception|fail\w*|raise\w*|throw\w*|crash\w*|break\w*|not ok)\b|Error\b", re.I
)
_EXPLANATION = re.compile(r"(?m)^ *Explanation: (.*)")
_NUMBER = re.compile(r"(?<![\w.:/])\d+")
_ALLOCATION = re.compile(r"[Tt]ried to allocate:? ([\d.]+ ?\w+)")


def quoted_errors(run: RunOfIssue) -> Iterator[tuple[Excerpt, Match]]:
    """Each of the run's errors, caught or not, whose words the report has."""
    for error in _errors_of(run.record.observation):
        kind, message = tracebacks.root_error(error)
        headline = failures.headline(message)
        quoting = (
            (excerpt, found)
            for excerpt in run.excerpts
            if (
                found := quotation_of(
                    kind, headline, excerpt.text, is_prose=excerpt.form != "block"
                )
            )
            if _has_the_same_details(run, message, excerpt, found)
        )
        for excerpt, found in islice(quoting, _MOST_QUOTATIONS):
            yield excerpt, _of_a_quotation(run, kind, message, excerpt, found)


def unquoted_failure(run: RunOfIssue) -> Match | None:
    """A crash, or an error whose words the report does not have."""
    seen = run.record.observation
    error, ending = failures.failure(seen), failures.ending(seen)
    if not (error or seen.signal) or setup_problem(run.record) or failures.lacks_the_api(seen):
        return None
    exact = ErrorSymptom(signature_of(run.script, run.record))
    for complaint in run.complaints:
        signature = Signature(complaint.patterns, derived=True)
        if complaint.is_a_crash and signature.shown_by(seen):
            return Match(ErrorSymptom(signature), complaint.words)
    if run.candidate.has_guesses:
        return None
    found = _beside_a_quoted_one(run, exact) if run.complaints else None
    if found or run.complaints or not run.may_be_guessed_at:
        return found
    facts = [*complaints.facts_in(run.excerpts)]
    remarks = (e.text for e in run.excerpts if e.form != "prose" and e.role != "right")
    clauses = (each for text in remarks for each in complaints.facts_of(text))
    named = _sentence_that_names_it(ending, [*facts, *clauses])
    if error is None or seen.signal:
        return Match(exact, named) if named else None
    pointed, code = _pointer_to(run, error, facts), _own_code(run, error)
    is_main = run.issue.is_its_main_script(run.candidate)
    if named and is_main and (pointed or failures.has_crashed(seen) or _is_at_the_end(run, error)):
        why = "is named, though the report says that the bug is an error which is not raised"
        is_the_model = complaints.misses_an_error(run.excerpts) and not failures.has_crashed(seen)
        return Match(exact, named, why * is_the_model, "the user")
    if _is_its_own_check(error):
        later = run.script.text.split("\n")[max(_own_numbers(run, error), default=0) :]
        is_early = not pointed and any(_A_CHECK.match(each) for each in later)
        guess = "is from a check before the script's last" * is_early
        guess = guess if is_main else "is from a script that may be only a control"
        return Match(exact, "".join(code[-1:]) or "a check that fails", guess)
    words = named or pointed
    return Match(exact, words, "is where the report says that it fails") if words else None


def quoted_warning(run: RunOfIssue) -> Match | None:
    """Most pasted warnings are beside the point, so the title or a sentence must be about one."""
    if run.complaints:
        return None
    speaks_of_one = re.search(r"(?i)warn", " ".join(complaints.facts_in(run.excerpts)))
    warned = dict.fromkeys(_WARNING.findall(run.record.observation.output))
    for kind, message in [*warned][:_MOST_ERRORS]:
        told = (each for each in run.excerpts if each.role != "right")
        for excerpt in (each for each in told if speaks_of_one or each.text == run.issue.title):
            words = message.partition(" (Triggered")[0]
            if found := quotation_of(kind, words, excerpt.text, is_prose=excerpt.form != "block"):
                patterns = complaints.of_error("", found.ours).patterns
                return Match(ErrorSymptom(Signature(patterns)), found.theirs)
    return None


def _errors_of(seen: Observation) -> list[Raised]:
    """The one that the run comes down to is first. One that the script asked for is left out."""
    handled = (
        each for each in (seen.witness.handled if seen.witness else ()) if each.how != "foreseen"
    )
    found = [*filter(None, [failures.failure(seen)]), *failures.errors_in(seen), *handled]
    found += map(tracebacks.first_cause, found[:1])
    distinct = {tracebacks.root_error(each): each for each in reversed(found) if each.type}
    first_hand = (e for e in found if e in distinct.values() and not complaints.is_second_hand(e))
    return [*first_hand][:_MOST_ERRORS]


def _has_the_same_details(
    run: RunOfIssue, message: str, excerpt: Excerpt, found: Quotation
) -> bool:
    """Where those alone tell the bug from a failure of our own making."""
    if _is_another_allocation(message, excerpt.text):
        return False
    # torch.compile's first line may fit any error, and the one that explains it then decides.
    ours = _EXPLANATION.search(message)
    if ours and _EXPLANATION.search(excerpt.text) and "fake tensor" in ours[1]:
        cause = ours[1].rpartition(": got ")[2].partition("(")[2] or ours[1]
        if not quotation_of("", cause, excerpt.text, is_prose=False):
            return False
    numbers = [_NUMBER.findall(each) for each in (found.ours, found.theirs)]
    return not run.candidate.has_guesses or numbers[0] == numbers[1]


def _is_another_allocation(message: str, text: str) -> bool:
    ours, theirs = _ALLOCATION.search(message), _ALLOCATION.search(text)
    return bool(ours and not (theirs and ours[1] == theirs[1]) and (theirs or "memory" not in text))


def _of_a_quotation(
    run: RunOfIssue, kind: str, message: str, excerpt: Excerpt, found: Quotation
) -> Match:
    patterns = complaints.of_error(kind * message.startswith(found.ours), found.ours).patterns
    match = Match(ErrorSymptom(Signature(patterns, derived=True)), found.theirs)
    is_wished = excerpt.role == "right"
    if is_wished or (excerpt.form != "block" and phrases.is_wished_at(excerpt.text, found.start)):
        why = "stands where the report says what should happen"
        is_the_only_one = not run.complaints and not complaints.misses_an_error(run.excerpts)
        return replace(
            match, guess=why, confirmer=match.confirmer if is_the_only_one else "the user"
        )
    is_its_own = excerpt.follows is not None and not run.is_another_scripts(excerpt)
    if is_its_own and run.candidate.is_doubted and not run.issue.is_its_main_script(run.candidate):
        return replace(match, guess="is that of a control", confirmer="the user")
    match = _unless_it_is_the_model(run, match)
    # A slip in the script is refused in the same words as the bug's input, and rightly.
    sizes = zip(_NUMBER.findall(found.ours), _NUMBER.findall(found.theirs), strict=False)
    has_other_sizes = any(ours != theirs for ours, theirs in sizes)
    if has_other_sizes and not match.guess and is_a_check_of_its_input(run.record.observation):
        return replace(match, guess="refuses other sizes than the quoted one")
    return match


def _unless_it_is_the_model(run: RunOfIssue, match: Match) -> Match:
    """A clean error is often quoted for what another call should do too."""
    seen = run.record.observation
    if seen.exit_code == 0 and complaints.tells_of_silence(run.excerpts):
        why = "is caught by the script, and may be the control for a call that raises nothing"
    elif not is_a_check_of_its_input(seen):
        return match
    elif complaints.misses_an_error(run.excerpts):
        why = "is quoted, though the report says that the bug is an error which is not raised"
    elif any(each.is_a_crash for each in run.complaints):
        why = "is quoted, though the report tells of a crash"
    else:
        return match
    return replace(match, guess=why, confirmer="the user")


def _beside_a_quoted_one(run: RunOfIssue, exact: ErrorSymptom) -> Match | None:
    seen = run.record.observation
    error, ending = failures.failure(seen), failures.ending(seen)
    if _ALLOCATION.search(ending):
        return None
    for excerpt, complaint in ((e, e.complaint) for e in run.excerpts if e.complaint):
        # A bare error is known only by where it was raised.
        is_bare = ":" not in complaint.words and complaint.words == ending.partition(": assert")[0]
        if is_bare and error and _is_from_the_same_place(run, error, excerpt):
            by_its_type = ErrorSymptom(Signature(complaint.patterns, derived=True))
            return Match(exact if exact.signature.shown_by(seen) else by_its_type, complaint.words)
        if complaint.is_a_crash and seen.signal:
            return Match(exact, complaint.words, "is another crash than the reported one")
        ours, theirs = ending[:200], complaint.words[:200]
        names = [{*_QUOTED_NAME.findall(each)} for each in (ours, theirs)]
        names_the_same = not all(names) or names[0] & names[1]
        if names_the_same and SequenceMatcher(None, ours, theirs).ratio() >= _ALIKE:
            return Match(exact, complaint.words, "is nearly the quoted one")
    if not (run.may_be_guessed_at and run.issue.versions.good):
        return None
    return Match(exact, run.complaints[0].words, "is not the quoted one", "the good release")


def _is_from_the_same_place(run: RunOfIssue, error: Raised, excerpt: Excerpt) -> bool:
    ours, theirs = tracebacks.frames(error.traceback), tracebacks.frames(excerpt.text)
    if not ours or not (theirs or "assert" in excerpt.text):
        return True
    if ours[-1].is_own:
        return (
            "assert" not in excerpt.text or "".join(_own_code(run, error)[-1:])[:30] in excerpt.text
        )
    return not theirs or ours[-1].function == theirs[-1].function


def _sentence_that_names_it(ending: str, facts: list[str]) -> str | None:
    kind = ending.partition(":")[0]
    if "(SIG" in ending:
        return next(filter(_A_CRASH.search, facts), None)
    is_internal = "INTERNAL ASSERT" in ending
    named = re.compile(rf"\b{re.escape(kind)}\b" + "|(?i:internal assert)" * is_internal)
    return next(filter(named.search, facts), None)


def _is_its_own_check(error: Raised) -> bool:
    kind, message = tracebacks.root_error(error)
    is_a_check = kind in ("AssertionError", "GradcheckError") or "Jacobian mismatch" in message
    return is_a_check and is_a_failed_check(error)


def _own_numbers(run: RunOfIssue, error: Raised) -> list[int]:
    """Of the script's lines that led to the error."""
    last = run.script.text.count("\n") + 1
    return [at for file, at in own_lines(error) if file == run.script.name and at <= last]


def _own_code(run: RunOfIssue, error: Raised) -> list[str]:
    return [run.script.text.split("\n")[at - 1].strip() for at in _own_numbers(run, error)]


def _is_at_the_end(run: RunOfIssue, error: Raised) -> bool:
    last = tree_of(run.script.text).body[-1:]
    return any(each.lineno <= at for each in last for at in _own_numbers(run, error))


def _pointer_to(run: RunOfIssue, error: Raised, facts: list[str]) -> str | None:
    """The report's words about the line that failed, or about its error."""
    lines, title = run.script.text.split("\n"), run.issue.title
    numbers = _own_numbers(run, error)
    message = tracebacks.root_error(error)[1]
    underlined = re.findall(r"(?<!~)~+ <--- HERE", message)[:1]
    pasted = {line.strip() for each in run.excerpts for line in each.text.split("\n")}
    for code in [*_own_code(run, error), *underlined]:
        if code in pasted or any(each in code for each in pasted if each.endswith(")")):
            return code
    notes = (comments_in("\n".join(lines[max(at - 2, 0) : at])) for at in numbers)
    if note := next(filter(_tells_of_a_failure, notes), None):
        return note
    in_title, in_error = (
        {*re.findall(r"\w{3,}", e.lower())} for e in (title, failures.headline(message))
    )
    if len(in_title & in_error) >= max(4, len(in_error) / 2):
        return title
    said = [*filter(_tells_of_a_failure, facts)]
    calls = [name for at in numbers for name in re.findall(r"(\w{4,})\(", lines[at - 1])]
    is_a_block = any(hasattr(each, "body") for each in tree_of(run.script.text).body[-1:])
    is_at_the_end = _is_at_the_end(run, error) and not is_a_block
    about_it = (
        e for e in said if any(name in e for name in calls if name not in ("print", "repr"))
    )
    # On its author's own release, the script cannot fail for being too new.
    is_as_reported = (run.issue.versions.torch or "").partition("+")[
        0
    ] == run.record.setup.stack.torch
    return next(about_it, said[0] if said and (is_at_the_end or is_as_reported) else None)


def _tells_of_a_failure(words: str) -> bool:
    return (
        bool(_A_FAILURE.search(words))
        and phrases.stance(words) < 0
        and not phrases.is_a_wish(words)
    )
