"""An explanation, in a sentence and as a report or a section of one."""

from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.explain.explanation import Explanation
from torchrepro.probing.prober import Result
from torchrepro.report import setups
from torchrepro.report.command_line import CommandLine
from torchrepro.report.markdown import code, plain, render, table
from torchrepro.report.page import page
from torchrepro.text import count_of


def changed_lines(patch: str) -> int:
    lines = patch.split("\n")
    return sum(
        line[:1] in ("+", "-") and not line.startswith(("+++ b/", "--- a/", "--- /"))
        for line in lines
    )


def sentence(found: Explanation) -> str:
    if not found.forward:
        if found.caused_by:
            return (
                f"No change in torch is to blame: a control puts the bug down to {found.caused_by}."
            )
        if found.budget_spent:
            return (
                f"No Python change from {found.good} removed the bug within "
                f"{count_of(found.probes, 'probe')}. Raise --budget to search on."
            )
        return (
            f"No Python change from {found.good} removes the bug on {found.bad}, so the cause is "
            "probably in compiled code, or else in Python that needs that code or was not traced."
        )
    what = f"{count_of(changed_lines(found.patch), 'changed line')} in {', '.join(found.files)}"
    removal = f"With {what}, taken from {found.good}, the bug is gone on {found.bad}"
    text = f"Confirmed. {removal}; undoing that on {found.good} brings it back."
    if not found.confirmed:
        other = found.reverse and found.reverse.judgement
        outcome = "does not bring it back."
        if other and other.verdict == "inconclusive":
            outcome = f"is inconclusive: {other.reason}"
        text = f"One direction only. {removal}, but undoing that on {found.good} {outcome}"
    if found.only_a_check:
        text += " The diff only turns a check off, so whatever that check refused is still there."
    return text + (" The budget ran out, so less may do." if found.budget_spent else "")


def section(found: Explanation, link: str | None, *, heading: bool = True) -> str:
    proofs: list[tuple[str, Result | None]] = [
        (f"{found.bad}, unchanged", found.baseline[0]),
        (f"{found.bad} with the patch", found.forward),
        (f"{found.good}, unchanged", found.baseline[1]),
        (f"{found.good} with the same lines undone", found.reverse),
    ]
    rows = [
        (
            plain(what),
            result.judgement.verdict,
            "" if result.judgement.verdict == "absent" else code(result.judgement.reason[:200]),
            plain(setups.where(result.record)),
        )
        for what, result in proofs
        if result and result.record
    ]
    return render(
        "explanation.md.j2",
        heading=heading,
        found=found,
        sentence=sentence(found),
        link=link,
        effort=f"{count_of(len(found.tried), 'definition')} in {count_of(found.probes, 'probe')}",
        proofs=table(("What was run", "Verdict", "What the run said", "Where"), rows),
    )


def markdown(
    found: Explanation, link: str | None, diagnosis: Diagnosis, command: CommandLine
) -> str:
    shown = diagnosis.request, found.baseline[0].record, diagnosis.samples
    return page("explain.md.j2", command, *shown, section=section(found, link, heading=False))
