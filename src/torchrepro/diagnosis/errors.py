"""Comparing sides of which one or both raise an error."""

import re
from contextlib import suppress
from dataclasses import replace
from math import comb

from packaging.version import InvalidVersion, Version

from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.diagnosis.one_side import signature_of
from torchrepro.diagnosis.sides import Contrast, Side
from torchrepro.evidence import failures
from torchrepro.evidence.records import Record
from torchrepro.probing.prober import Prober
from torchrepro.stacks.spec import StackSpec
from torchrepro.verdicts import withheld
from torchrepro.verdicts.doubts import CUT_SHORT, Doubt, DoubtKind, NoVerdictError
from torchrepro.verdicts.setup_failures import setup_problem
from torchrepro.verdicts.signatures import Signature
from torchrepro.verdicts.symptoms.clean_error import OrCleanError
from torchrepro.verdicts.symptoms.error import ErrorSymptom
from torchrepro.verdicts.symptoms.symptom import Symptom

_MOST_RUNS = 12
_CHANCE = 0.002  # six failures in six against none in six


def not_comparable(sentence: str) -> NoVerdictError:
    return NoVerdictError(Doubt(DoubtKind.NOT_COMPARABLE, sentence))


def has_own_error(record: Record, doubt: Doubt) -> bool:
    """Whether a run with this doubt failed, and not for how it was run."""
    seen = record.observation
    has_error = failures.failure(seen) is not None
    if doubt.kind in CUT_SHORT or (seen.exit_code == 0 and not has_error):
        return False
    return not setup_problem(record) and (has_error or not withheld.withheld(seen))


def clean_error_of(good: Side) -> Signature | None:
    """The error that the good side raises on purpose, if any. Any other trouble there raises."""
    record = good.record(0)
    if not (doubt := good.doubt_about(record)):
        return None
    seen = record.observation
    is_clean = failures.failure(seen) and not failures.has_crashed(seen)
    if is_clean and has_own_error(record, doubt) and not failures.lacks_the_api(seen):
        return signature_of(good.request.script, record)
    raise NoVerdictError(
        doubt.after(f"{good.name}, given as good, leaves nothing to compare with:")
    )


def what_it_raises(good: Side) -> str:
    return f"{good.name} raises {failures.ending(good.record(0).observation)}"


def by_its_words(good: Side, bad: Side, repeat: int) -> Contrast:
    """The user's words say what the bug is, so the good side only has to lack them."""
    symptom = bad.request.symptom
    on_bad = bad.judge(symptom, *map(bad.record, range(repeat)))
    if bad.judge(symptom, good.record(0)).verdict == "reproduced":
        return Contrast(symptom, (f"{good.name}, given as good, shows those words too.",))
    try:
        clean_error = clean_error_of(good)
    except NoVerdictError as error:
        return Contrast(symptom, (f"{str(error).rstrip('.')}.",))
    is_shown = on_bad.verdict == "reproduced" or on_bad.is_doubted({DoubtKind.UNCONFIRMED})
    if clean_error is None or not is_shown:
        return Contrast(symptom)
    if _stops_short(good, bad.request.signature, clean_error):
        return Contrast(symptom, (f"{what_it_raises(good)}.",))
    return Contrast(OrCleanError(symptom, clean_error), (_taken_as_good(good),))


def by_its_error(good: Side, bad: Side, failed: Record, repeat: int) -> Contrast:
    signature, clean_error = signature_of(bad.request.script, failed), clean_error_of(good)
    symptom: Symptom = ErrorSymptom(signature)
    if failures.lacks_the_api(failed.observation) and is_older(failed, good.record(0)):
        raise not_comparable(
            f"{bad.name} is too old for the script: {failures.ending(failed.observation)}. "
            "If that is the bug, give its words with --match"
        )
    if clean_error and bad.judge(symptom, *good.records).verdict != "reproduced":
        _check_that_the_errors_differ(good, failed, signature, clean_error)
        symptom = OrCleanError(symptom, clean_error)
    _rule_out_chance(good, bad, symptom, failed, repeat)
    return Contrast(symptom, (_taken_as_good(good),) if clean_error else ())


def _check_that_the_errors_differ(
    good: Side, failed: Record, bug: Signature, clean_error: Signature
) -> None:
    if _stops_short(good, bug, clean_error):
        raise not_comparable(f"{what_it_raises(good)}, before it comes to {bug.places[0]}")
    here, there = (failures.ending(each.observation) for each in (failed, good.record(0)))
    is_alike = (
        here.partition(":")[0] == there.partition(":")[0] and clean_error.places == bug.places
    )
    if is_alike and not failures.has_crashed(failed.observation):
        raise not_comparable(
            f"both sides refuse the same statement, in other words: {here}; "
            f"{what_it_raises(good)}. If the first is the bug, give its words with --match"
        )


def _rule_out_chance(good: Side, bad: Side, symptom: Symptom, failed: Record, repeat: int) -> None:
    """A script that fails by chance may do so on one side only. But no healthy script crashes."""
    words, sightings = failures.ending(failed.observation), 0
    for runs in range(1, max(_MOST_RUNS, repeat) + 1):
        on_good = bad.judge(symptom, good.record(runs - 1))
        if on_good.verdict == "reproduced":
            raise not_comparable(
                f"it fails on {good.name}, given as good, in the same way: {words}"
            )
        if on_good.doubt:
            raise NoVerdictError(on_good.doubt.after(f"run {runs} on {good.name} tells nothing:"))
        sightings += bad.judge(symptom, bad.record(runs - 1)).verdict == "reproduced"
        chance = comb(runs, sightings) / comb(2 * runs, sightings)  # Fisher's exact test
        if chance <= _CHANCE or (
            runs > 1 and sightings and failures.has_crashed(failed.observation)
        ):
            return
    sentence = (
        f"it fails in {sightings} of {runs} runs, and in none on {good.name}, which may be chance: "
        f"{words}. Raise --repeat, or give those words with --match"
    )
    raise NoVerdictError(Doubt(DoubtKind.CHANCE, sentence))


def _taken_as_good(good: Side) -> str:
    return f"{what_it_raises(good).rstrip('.')}. That error is taken as good."


def _stops_short(good: Side, bug: Signature, clean_error: Signature) -> bool:
    """The good side failed in a library before it came to where the bug is."""
    raised = failures.failure(good.record(0).observation)
    by_the_script = raised is not None and bool(
        re.search(r"\n +raise [^\n]*\n\S[^\n]*\n*$", raised.traceback)
    )
    for ours, theirs in zip(clean_error.places, bug.places, strict=False):
        if ours != theirs:
            return not by_the_script and ours.file == theirs.file and ours.first < theirs.first
    return False


def is_older(one: Record, other: Record) -> bool:
    with suppress(InvalidVersion):
        return Version(one.setup.stack.torch) < Version(other.setup.stack.torch)
    return False


def accepting_a_clean_error(prober: Prober, found: Diagnosis, newest: StackSpec) -> Diagnosis:
    """A crash or a hang is often fixed by raising an error, which then is what good looks like."""
    request, symptom = found.request, found.request.symptom
    has_crashed = found.record and failures.has_crashed(found.record.observation)
    if isinstance(symptom, OrCleanError) or not (has_crashed or symptom.name == "hang"):
        return found
    side = Side(newest.title, request.on(newest), prober, watch=None)
    with suppress(NoVerdictError):
        if side.judge(symptom, side.record(0)).doubt and (clean_error := clean_error_of(side)):
            found = replace(found, request=request.looking_for(OrCleanError(symptom, clean_error)))
            words = what_it_raises(side).rstrip(".")
            return found.remarking(f"{words}. That error is taken as the fix.")
    return found
