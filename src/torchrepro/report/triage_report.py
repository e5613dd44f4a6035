"""A triage, as three sentences and as one comment; and several, as a table."""

from collections.abc import Callable, Sequence

from torchrepro.explain.explanation import Explanation
from torchrepro.report import bisect_report, crashes, explain_report, setups, understood
from torchrepro.report.command_line import CommandLine
from torchrepro.report.commit_sentences import CommitSentences
from torchrepro.report.history_sentences import Sentences
from torchrepro.report.markdown import code, plain, table
from torchrepro.report.page import page
from torchrepro.text import count_of, one_line
from torchrepro.triage.compile_stages import UNCOMPILED, Stages
from torchrepro.triage.steps import Triage

_VERDICTS = {"reproduced": "Reproduced", "absent": "Not reproduced", "inconclusive": "Inconclusive"}
_STEPS = {
    "reported": "The reported release",
    "newest": "The newest release",
    "releases": "The search of the releases",
    "stage": "The stage of torch.compile",
    "lines": "The lines",
    "script": "The smallest script",
}
_STAGES = {
    UNCOMPILED: "It does not need torch.compile.",
    "eager": "It shows with backend=eager, so the stage that fails is dynamo.",
    "aot_eager": "It shows with backend=aot_eager and not eager, so the stage is AOTAutograd.",
    "inductor": "It shows with inductor and not with aot_eager, so the stage is inductor.",
}


def answer(triage: Triage) -> list[str]:
    """Three lines of plain text, and one for each commit that cites the issue."""
    verdict, where, reason = _verdict(triage)
    return [f"{verdict}{where}: {reason}", *_rest_of_the_answer(triage)]


def cautions(triage: Triage) -> list[str]:
    found = triage.history
    return [*triage.diagnosis.remarks, *(bisect_report.cautions(found) if found else ())]


def not_reached(triage: Triage) -> list[str]:
    return [f"{_STEPS[step]}: {why.rstrip('.')}." for step, why in triage.not_reached.items()]


def markdown(triage: Triage, command: CommandLine, more_cautions: Sequence[str]) -> str:
    diagnosis, history, shrunk = triage.diagnosis, triage.history, triage.shrunk
    runs = history.records_by_label if history else diagnosis.samples
    read = understood.understood(triage.issue, diagnosis)
    verdict, where, reason = _verdict(triage)
    confirmed = [each.record for each in shrunk.confirmation if each.record] if shrunk else []
    return page(
        "triage.md.j2",
        command,
        diagnosis.request,
        diagnosis.record,
        runs,
        verdict=verdict,
        where=where,
        reason=reason,
        rest=_rest_of_the_answer(triage, in_markdown=True),
        ran=understood.what_was_run(diagnosis),
        cautions=[*more_cautions, *cautions(triage)],
        not_reached=not_reached(triage),
        shrunk=shrunk,
        confirmed_on=[each.setup.stack.torch for each in confirmed],
        explanations=[
            explain_report.section(each, triage.axis.compare(*_in_order(triage, each)))
            for each in triage.explanations
        ],
        stages=triage.stages and _stage_table(triage.stages),
        edges=history and bisect_report.edge_table(history),
        points=history and bisect_report.point_table(history),
        read=table(
            ("From the report", "Understood as"),
            [(understood.title_of(name), code(words)) for name, words in read.items()],
        ),
    )


def summary_table(rows: Sequence[Sequence[str]]) -> str:
    """Of plain text."""
    header = ("Report", "Verdict", "torch", "Appeared", "Fixed", "Runner, GPU mode", "Note")
    return table(header, [[plain(one_line(cell, 200)) for cell in row] for row in rows]) + "\n"


def _verdict(triage: Triage) -> tuple[str, str, str]:
    result = triage.diagnosis
    where = setups.where(result.record) if result.record else None
    where = where or f"torch {triage.diagnosis.request.stack.title}, which was not run"
    verdict = _VERDICTS[result.verdict]
    if triage.history and triage.history.is_a_check_on_every_release:
        verdict = "Probably no bug in PyTorch, though the error is reproduced"
    return verdict, f" on {where}", result.judgement.reason


def _rest_of_the_answer(triage: Triage, *, in_markdown: bool = False) -> list[str]:
    text: Callable[[str], str] = plain if in_markdown else str
    if triage.diagnosis.verdict != "reproduced":
        step = "Ask the author whether the script, run by itself, still shows the bug for them."
        question = triage.diagnosis.reading.question if triage.diagnosis.reading else ""
        return [
            "The releases, the lines and the smallest script were not looked for, since the bug "
            "was not seen.",
            step
            if triage.diagnosis.verdict == "absent"
            else text(f"This says nothing against the report. {question}".strip()),
        ]
    found = triage.history
    releases = Sentences(found).as_an_answer if found else "Its releases were not found."
    last_bad = [each.last_bad for each in found.stretches[:1]] if found else []
    is_said = last_bad == [len(triage.axis.points) - 1]
    cause = [_stage(triage.stages)] if triage.stages else []
    cause += crashes.in_a_sentence(triage.diagnosis.record)
    cause += [] if triage.explanations else ["No lines were found."]
    cause, citing = [*map(text, cause)], []
    for each in triage.explanations:
        says = CommitSentences(each, in_markdown)
        cause += [text(_lines(each)), says.headline, says.call if each.call else ""]
        citing += says.citing
    return [
        text(releases if is_said else f"{releases} {_newest(triage)}"),
        " ".join(dict.fromkeys(filter(None, cause))),
        *citing,
    ]


def _newest(triage: Triage) -> str:
    name = f"{triage.axis.points[-1].label}, the newest release searched"
    if triage.newest is None:
        return f"{name}, was not run."
    return {
        "reproduced": f"It is there in {name}.",
        "absent": f"It is not in {name}.",
        "inconclusive": f"{name}, gave no verdict.",
    }[triage.newest.judgement.verdict]


def _stage(stages: Stages) -> str:
    if stages.failing is None:
        return "The stage of torch.compile that fails is unclear."
    return _STAGES.get(stages.failing, "It shows with the script's own backend, not aot_eager.")


def _in_order(triage: Triage, found: Explanation) -> list[str]:
    return [each.label for each in triage.axis.points if each.label in (found.good, found.bad)]


def _lines(found: Explanation) -> str:
    what, lines = "fix" if found.is_a_fix else "cause", found.lines
    if not lines.forward and lines.ran_out_of:
        return f"The {what} was not found within {count_of(lines.probes, 'probe')}."
    if not lines.forward:
        return f"The {what} is probably in compiled code."
    count = count_of(explain_report.changed_lines(lines.patch), "changed line")
    proof = "confirmed both ways" if lines.confirmed else "shown one way only"
    proof += "; it only turns a check on or off" * lines.only_a_check
    return f"The {what} is {count} in {one_line(', '.join(lines.files), 200)} ({proof})."


def _stage_table(stages: Stages) -> str:
    rows = [
        (
            "no torch.compile" if backend == UNCOMPILED else plain(backend),
            judgement.verdict,
            "" if judgement.verdict == "absent" else code(judgement.reason[:200]),
        )
        for backend, judgement in stages.judgements.items()
    ]
    return table(("Backend", "Verdict", "What the run said"), rows)
