"""An explanation, in a sentence and as a report or a section of one."""

from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.explain.explanation import Explanation
from torchrepro.probing.prober import Result
from torchrepro.report import setups
from torchrepro.report.command_line import CommandLine
from torchrepro.report.commit_sentences import CommitSentences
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
    """Of the lines."""
    lines = found.lines
    if not lines.forward:
        if found.caused_by:
            return (
                f"No change in torch is to blame: a control puts the bug down to {found.caused_by}."
            )
        if lines.ran_out_of:
            more = (
                "Raise --budget to search on."
                if lines.ran_out_of == "probes"
                else "The time ran out."
            )
            return (
                f"No Python change from {found.good} removed the bug within "
                f"{count_of(lines.probes, 'probe')}. {more}"
            )
        return (
            f"No Python change from {found.good} removes the bug on {found.bad}, so the cause is "
            "probably in compiled code, or else in Python that needs that code or was not traced."
        )
    what = f"{count_of(changed_lines(lines.patch), 'changed line')} in {', '.join(lines.files)}"
    removal = f"With {what}, taken from {found.good}, the bug is gone on {found.bad}"
    text = f"Confirmed. {removal}; undoing that on {found.good} brings it back."
    if not lines.confirmed:
        other = lines.reverse and lines.reverse.judgement
        outcome = "does not bring it back."
        if other and other.verdict == "inconclusive":
            outcome = f"is inconclusive: {other.reason}"
        text = f"One direction only. {removal}, but undoing that on {found.good} {outcome}"
    if lines.only_a_check:
        text += " The diff only turns a check off, so whatever that check refused is still there."
    spent = "budget" if lines.ran_out_of == "probes" else "time"
    return text + (f" The {spent} ran out, so less may do." if lines.ran_out_of else "")


def section(found: Explanation, link: str | None, *, heading: bool = True) -> str:
    lines = found.lines
    proofs: list[tuple[str, Result | None]] = [
        (f"{found.bad}, unchanged", found.baseline[0]),
        (f"{found.bad} with the patch", lines.forward),
        (f"{found.good}, unchanged", found.baseline[1]),
        (f"{found.good} with the same lines undone", lines.reverse),
    ]
    if (turn := found.commit) and turn.before not in found.baseline:
        what = f"{turn.on} with {turn.what}" if turn.on else turn.what.capitalize()
        proofs.append((f"{what} from before {turn.commit.short}", turn.before))
        proofs.append((f"{what} from after {turn.commit.short}", turn.after))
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
        lines=lines,
        says=CommitSentences(found, in_markdown=True),
        sentence=sentence(found),
        link=link,
        effort=f"{count_of(len(lines.tried), 'definition')} in {count_of(lines.probes, 'probe')}",
        proofs=table(("What was run", "Verdict", "What the run said", "Where"), rows),
    )


def markdown(
    found: Explanation, link: str | None, diagnosis: Diagnosis, command: CommandLine
) -> str:
    shown = diagnosis.request, found.baseline[0].record, diagnosis.samples
    return page("explain.md.j2", command, *shown, section=section(found, link, heading=False))
