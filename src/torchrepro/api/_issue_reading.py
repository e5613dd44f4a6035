"""What `run` and `triage` add to their result when the target is a bug report."""

from dataclasses import replace
from typing import TypeVar

from torchrepro.api._results import RunResult, TriageResult
from torchrepro.api._work import Work
from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.report import understood
from torchrepro.report.draft import DRAFT, draft_of
from torchrepro.settings.inferred import inferred_in_words

Result = TypeVar("Result", RunResult, TriageResult)


def with_the_reading(work: Work, found: Diagnosis, result: Result) -> Result:
    """It writes the draft, if there is one. The summary's last line stays last."""
    if work.case.issue is None:
        return result
    question = found.reading.question if found.reading else ""
    lines = [" ".join(each).strip() for each in understood.what_was_run(found)]
    if question and question not in result.summary:
        lines.append(f"Ask its author: {question}")
    text = draft_of(found)
    if draft := work.outputs().write(DRAFT, text) if text else None:
        lines.append(f"Draft, to finish and give with --script: {draft}")
    summary = result.summary.split("\n")
    summary[len(summary) - bool(result.report) : len(summary) - bool(result.report)] = lines
    return replace(
        result,
        summary="\n".join(summary),
        inferred=inferred_in_words(found.request.script),
        understood=understood.understood(work.case.issue, found),
        question=question or None,
        draft=draft,
    )
