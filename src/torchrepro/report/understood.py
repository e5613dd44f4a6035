"""What was taken from a bug report, in words."""

from collections import Counter

from torchrepro.issues.issue import Issue
from torchrepro.text import count_of, one_line

_SYMPTOMS = {"hang": "a hang", "time": "a slowdown", "memory": "a growth in memory"}


def understood(issue: Issue) -> dict[str, str]:
    """Plain text, by subject. What the report does not say is left out."""
    versions, complaint = issue.versions, issue.complaint
    cards = Counter(one_line(each, 60) for each in versions.gpus or ())
    gpus = ", ".join(f"{count} x {name}" for name, count in cards.items())
    found = {
        "code": "; ".join([count_of(len(issue.script.splitlines()), "line"), *issue.remarks]),
        "error": complaint and one_line(complaint.words),
        "output": one_line(issue.output, 150),
        "symptom": _SYMPTOMS.get(issue.symptom or ""),
        "torch": one_line(versions.torch or "not stated", 60),
        "good": versions.good and one_line(versions.good, 60),
        "python": versions.python,
        "packages": one_line(", ".join(issue.packages)),
        "gpus": "none" if versions.gpus == () else one_line(gpus),
        "platform": versions.platform,
    }
    return {subject: words for subject, words in found.items() if words}


def title_of(subject: str) -> str:
    titles = {"torch": "torch", "good": "Works on", "gpus": "GPUs"}
    return titles.get(subject, subject.capitalize())


def as_a_note(issue: Issue) -> str:
    lines = (f"  {title_of(name) + ':':<10}{words}" for name, words in understood(issue).items())
    return "\n".join([f"Understood from {issue.source}:", *lines])
