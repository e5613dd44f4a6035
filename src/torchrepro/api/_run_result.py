"""A diagnosis as the result of `run`, for a script and for a lab."""

from torchrepro.api._results import RaisedError, RunResult, crash_site, kind_of
from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.errors import UnavailableError
from torchrepro.evidence import failures
from torchrepro.evidence.records import Observation
from torchrepro.report import setups
from torchrepro.settings.case import Case

_EXIT_CODES = {"absent": 0, "reproduced": 1, "inconclusive": UnavailableError.exit_code}


def run_result(case: Case, found: Diagnosis) -> RunResult:
    request, record, judgement = found.request, found.record, found.judgement
    place = f" on {setups.where(record)}" if record else ""
    reused = " (stored evidence; --fresh runs it again)" if found.reused else ""
    is_open = (found.was_compared or case.needs_comparing) and not found.has_a_symptom
    good = found.good_stack or case.good
    return RunResult(
        verdict=judgement.verdict,
        reason=judgement.reason,
        doubt=kind_of(judgement.doubt),
        summary=f"{judgement.verdict}{place}{reused}: {judgement.reason}",
        exit_code=_EXIT_CODES[judgement.verdict],
        torch=record.setup.stack.torch if record else request.stack.title,
        runner=record.setup.runner if record else case.settings.runner,
        gpu=record.setup.gpu.mode if record else case.settings.gpu,
        gpus=request.gpus.count,
        symptom=case.settings.symptom if is_open else request.symptom.name,
        good=good.title if good else None,
        facts=record.observation.facts if record else {},
        reused=found.reused,
        crash=crash_site(record),
        stdout=record.observation.standard_output if record else "",
        stderr=record.observation.stderr if record else "",
        exception=_exception(record.observation) if record else None,
        runs=sum(each.record is not None for each in found.runs),
        reproduced=sum(each.judgement.verdict == "reproduced" for each in found.runs),
    )


def _exception(seen: Observation) -> RaisedError | None:
    """A worker's or a test's own, and not its launcher's."""
    error = failures.failure(seen) if seen.exit_code != 0 else None
    return RaisedError(error.type, error.message, error.traceback) if error and error.type else None


def how_measured(found: Diagnosis) -> list[str]:
    """For an answer that does not name its runner and GPU mode otherwise."""
    records = [each.record for each in found.runs_of_both_sides if each.record]
    return [f"Measured with the {setups.modes_used(records)}."] if records else []
