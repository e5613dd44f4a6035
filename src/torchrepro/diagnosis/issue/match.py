"""One run beside its report, and what the two have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from torchrepro.evidence.records import Record
from torchrepro.issues.issue import Candidate, Complaint, Excerpt, Issue
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.verdicts.symptoms.symptom import Symptom

# What can make a guess the bug: a release that is free of it, or only the user.
Confirmer = Literal["the good or the newest release", "the good release", "the user"]


@dataclass(frozen=True)
class Match:
    symptom: Symptom
    words: str  # the report's
    guess: str = ""  # why it may not be the bug, as in "is nearly the quoted one"
    confirmer: Confirmer = "the good or the newest release"


@dataclass(frozen=True)
class RunOfIssue:
    issue: Issue
    candidate: Candidate
    script: Reproducer
    record: Record
    tolerance: float

    @cached_property
    def excerpts(self) -> Sequence[Excerpt]:
        return self.issue.excerpts_for(self.candidate)

    @cached_property
    def complaints(self) -> list[Complaint]:
        return [each.complaint for each in self.excerpts if each.complaint]

    @property
    def may_be_guessed_at(self) -> bool:
        return self.issue.is_vouched_for(self.candidate) and not self.candidate.is_doubted

    def is_another_scripts(self, excerpt: Excerpt) -> bool:
        own = self.candidate.positions
        return own is not None and excerpt.follows is not None and excerpt.follows not in own
