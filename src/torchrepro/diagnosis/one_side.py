"""Establishing a bug on one stack, with nothing to compare it to."""

import re
from dataclasses import replace

from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence import failures
from torchrepro.evidence.records import Record
from torchrepro.probing.prober import Prober
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.search.edges import TRIES_ON_A_BAD_POINT
from torchrepro.settings.case import Case
from torchrepro.source.syntax import statement_at
from torchrepro.verdicts import withheld
from torchrepro.verdicts.doubts import CUT_SHORT, UNPROVEN_MODE, DoubtKind, NoVerdictError
from torchrepro.verdicts.run_doubts import doubt_about
from torchrepro.verdicts.setup_failures import setup_problem
from torchrepro.verdicts.signatures import Signature, derive, own_lines
from torchrepro.verdicts.symptoms.error import ErrorSymptom

_ABOUT_MEMORY = re.compile(r"memory|allocat|reserved|capacity|[GM]iB|\bOOM", re.IGNORECASE)


def by_running(prober: Prober, case: Case) -> Diagnosis:
    """A virtual GPU whose size nobody chose gives way to a larger one, if it was too small."""
    found = _by_every_attempt(prober, case)
    is_about_memory = any(map(_ABOUT_MEMORY.search, case.request.signature.patterns))
    is_open = found.verdict == "inconclusive" and not (case.settings.gpu_memory or is_about_memory)
    if not (is_open and found.record and (larger := case.request.on_larger_gpus(found.record))):
        return found
    small, large = (f"{each.gpus.memory >> 30} GiB" for each in (case.request, larger))
    return _by_every_attempt(prober, replace(case, request=larger)).remarking(
        f"It ran out of memory on a virtual GPU of {small}, so it was given {large}. If running "
        'out is the bug, say so with --match "out of memory".'
    )


def _by_every_attempt(prober: Prober, case: Case) -> Diagnosis:
    """With the stored ones, since a bisect may have seen what the first one missed."""
    runs = prober.recall(case.request)
    if case.repeat > len(runs) + 1 and not prober.pace.step:
        prober.pace.begin("Repeating the script", case.repeat - len(runs))
    runs += prober.run_all([(case.request, attempt) for attempt in range(len(runs), case.repeat)])
    return Diagnosis.of_runs(prober, case.request, runs)


def by_its_failure(prober: Prober, case: Case) -> Diagnosis:
    """Runs a stack that is given as bad until it fails, and takes the signature from that."""
    request, label, runs = case.request, case.label or case.request.stack.title, []
    for attempt in range(TRIES_ON_A_BAD_POINT):
        runs.append(result := prober.run(request, attempt))
        if result.record is None:
            raise UnavailableError(
                f"No signature can be taken from {label}: {result.judgement.reason}"
            )
        if _has_failed(result.record, label, request.ignore_values):
            break
    else:
        if (doubt := result.judgement.doubt) and doubt.kind not in UNPROVEN_MODE:
            raise NoVerdictError(doubt.after(f"No signature can be taken from {label}:"))
        raise UsageError(
            f"The script does not fail on {label} in {len(runs)} runs, so there is no signature "
            "to take. Check --bad and --gpus, or give --match. For a bug that raises nothing, "
            "name a release that works with --good."
        )
    signature = signature_of(request.script, result.record)
    where = f" (at {signature.places[-1]})" if signature.places else ""
    prober.progress.note(f"Signature, from the failure on {label}: {signature.patterns[0]}{where}")
    return Diagnosis.of_runs(prober, request.looking_for(ErrorSymptom(signature)), runs)


def signature_of(script: Reproducer, failed: Record) -> Signature:
    seen, files = failed.observation, script.files
    error = failures.failure(seen)
    lines = [(file, line) for file, line in (own_lines(error) if error else ()) if file in files]
    places = tuple(dict.fromkeys(statement_at(file, files[file], line) for file, line in lines))
    return Signature((derive(seen, placed=bool(places)),), derived=True, places=places)


def _has_failed(record: Record, label: str, ignore_values: bool) -> bool:
    """Raises when the run tells nothing of the bug, as another one would not either."""
    seen, doubt = record.observation, doubt_about(record, ignore_values)
    if doubt is None:
        return False
    has_error = failures.failure(seen) is not None
    hung_after_it = has_error and doubt.kind is DoubtKind.TIME_LIMIT
    if (doubt.kind in CUT_SHORT and not hung_after_it) or (seen.exit_code == 0 and not has_error):
        raise NoVerdictError(doubt.after(f"No signature can be taken from {label}:"))
    if problem := setup_problem(record):
        otherwise = " If that failure is the bug, give its words with --match."
        raise UsageError(
            f"On {label} the script fails with {failures.ending(seen)}\n{problem.advice}"
            + ("" if problem.is_ours else otherwise)
        )
    if not has_error and (things := withheld.withheld(seen)):  # a script's way to say so
        raise UsageError(
            f"On {label} the script gives up. It asked for {withheld.in_words(things[0])}."
        )
    return True
