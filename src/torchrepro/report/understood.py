"""What was taken from a bug report, in words."""

from collections import Counter

from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.issues.issue import Issue
from torchrepro.text import count_of, one_line

_SYMPTOMS = {"hang": "a hang", "time": "a slowdown", "memory": "a growth in memory"}


def understood(issue: Issue, found: Diagnosis | None = None) -> dict[str, str]:
    """Plain text, by subject. What the report does not say is left out."""
    versions, complaint, reading = issue.versions, issue.complaint, found and found.reading
    candidate = reading.candidate if reading else issue.candidates[0]
    cards = Counter(one_line(each, 60) for each in versions.gpus or ())
    gpus = ", ".join(f"{count} x {name}" for name, count in cards.items())
    lines = count_of(len(candidate.code.splitlines()), "line")
    others = len(issue.candidates) - 1
    matched = one_line(reading.matched) if reading else ""
    read = count_of(issue.comments, "comment") if issue.comments or issue.unread else ""
    subjects = {
        "code": "; ".join([f"{lines} from {candidate.origin}", *candidate.remarks]),
        "others": f"{count_of(others, 'more script')}, if that does not show it"
        * (others > 0 and not found),
        "thread": read + f"; {issue.unread} more not read" * bool(issue.unread),
        "error": complaint and one_line(complaint.words),
        "output": matched if found and found.request.symptom.name == "output" else "",
        "matched": matched,
        "symptom": _SYMPTOMS.get(issue.symptom or ""),
        "torch": one_line(versions.torch or "not stated", 60),
        "good": versions.good and one_line(versions.good, 60),
        "python": versions.python,
        "packages": one_line(", ".join(candidate.packages)),
        "gpus": "none" if versions.gpus == () else one_line(gpus),
        "platform": versions.platform,
    }
    return {subject: words for subject, words in subjects.items() if words}


def what_was_run(found: Diagnosis) -> list[tuple[str, str]]:
    """Sentences, each with the words of the report that end it, if any do."""
    if found.reading is None or found.record is None:
        return []
    script = (f"The script that ran is {found.reading.candidate.origin}.", "")
    matched = one_line(found.reading.matched)
    return [script, *[("It matched these words of the report:", matched)] * bool(matched)]


def title_of(subject: str) -> str:
    titles = {"torch": "torch", "good": "Works on", "gpus": "GPUs"}
    return titles.get(subject, subject.capitalize())


def as_a_note(issue: Issue) -> str:
    lines = (f"  {title_of(name) + ':':<10}{words}" for name, words in understood(issue).items())
    return "\n".join([f"Understood from {issue.source}:", *lines])
