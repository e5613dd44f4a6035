"""One probe's result, as a sentence and as JSON fields."""

from torchrepro.cli.context import Subject
from torchrepro.cli.options import ProbeOptions
from torchrepro.probing.prober import Prober, Result
from torchrepro.report import setups


def result_sentence(result: Result) -> str:
    place = f" on {setups.where(result.record)}" if result.record else ""
    reused = " (stored evidence; --fresh runs it again)" if result.reused else ""
    return f"{result.judgement.verdict}{place}{reused}: {result.judgement.reason}"


def result_fields(
    options: ProbeOptions, subject: Subject, result: Result, prober: Prober | None
) -> dict[str, object]:
    setup = result.record.setup if result.record else None
    return {
        "verdict": result.judgement.verdict,
        "reason": result.judgement.reason,
        "torch": setup.stack.torch if setup else subject.probe.stack.title,
        "runner": prober.runner.name if prober else options.runner,
        "gpu": setup.gpu.mode if setup else options.gpu,
    }
