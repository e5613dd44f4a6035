"""The report of one run of a user's script."""

from torchrepro.evidence import tracebacks
from torchrepro.evidence.records import Record
from torchrepro.evidence.verdicts import judge
from torchrepro.probing.prober import Probe
from torchrepro.report import setups
from torchrepro.report.markdown import render

TEMPLATE = "script.md.j2"
_OUTPUT_LINES = 40


def script_report(probe: Probe, record: Record, command: str) -> str:
    seen = record.observation
    return render(
        TEMPLATE,
        probe=probe,
        judgement=judge(record, probe.signature),
        where=setups.where(record),
        traceback=seen.exception and tracebacks.trimmed(seen.exception.traceback),
        output="\n".join(line[:500] for line in seen.output.strip().split("\n")[-_OUTPUT_LINES:]),
        stack=setups.stack_table(record),
        limits=setups.limits([record]),
        command=command,
    )
