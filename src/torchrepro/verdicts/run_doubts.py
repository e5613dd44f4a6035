"""The doubts about one run that hold whatever the symptom is."""

import re
from collections.abc import Collection, Iterator

from packaging.version import InvalidVersion, Version

from torchrepro.evidence import failures
from torchrepro.evidence.records import UNTESTED, Observation, Record
from torchrepro.verdicts import crashes, values, withheld
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.setup_failures import SetupProblem, setup_problem

_TESTS_FAILED = re.compile(r"^=* ?((?:\d+ \w+, )*\d+ (?:failed|errors?)\b.*?) in \d", re.MULTILINE)


def doubt_about(
    record: Record, ignore_values: bool, among: Collection[DoubtKind] = tuple(DoubtKind)
) -> Doubt | None:
    """The gravest. None means that the script ran to its end, and failed in nothing."""
    return next((each for each in _doubts(record, ignore_values) if each.kind in among), None)


def doubt_from_failure(record: Record, problem: SetupProblem | None) -> Doubt:
    """How the script failed, and what to change if the set-up is to blame."""
    seen = record.observation
    words = failures.ending(seen) if seen.exit_code != 0 or failures.failure(seen) else ""
    if refused := values.refused_by_a_cpu_kernel(seen):
        sentence = f"{refused}. After that: {words}" if words else refused
        return Doubt(DoubtKind.CPU_KERNEL_REFUSED, sentence)
    if problem is None:
        return Doubt(DoubtKind.OTHER_ERROR, words)
    sentence = f"{words.rstrip('.')}. {problem.advice}" if words else problem.advice
    return Doubt(DoubtKind.OTHER_ERROR if problem.is_a_mistake else DoubtKind.SETUP, sentence)


def _doubts(record: Record, ignore_values: bool) -> Iterator[Doubt]:
    """The gravest first."""
    seen = record.observation
    if other := _other_torch(record):
        yield Doubt(
            DoubtKind.OTHER_TORCH,
            f"the script imported torch {other}, and not the stack's {record.setup.stack.torch}; "
            "remove the copy that its files or packages bring",
        )
    for sentence in _faults_of_the_gpu_layer(record):
        yield Doubt(DoubtKind.GPU_LAYER, sentence)
    if seen.out_of_memory:
        advice = "raise TORCHREPRO_MEMORY if it needs more"
        yield Doubt(DoubtKind.MEMORY_LIMIT, f"killed at the memory limit; {advice}")
    if unknown := values.unknown_value(seen, ignore_values):
        yield Doubt(DoubtKind.UNKNOWN_VALUE, unknown)
    if seen.timed_out_after is not None:
        yield Doubt(DoubtKind.TIME_LIMIT, _out_of_time(seen))
    elif seen.exit_code != 0:
        yield doubt_from_failure(record, setup_problem(record))
        return
    if refused := values.refused_by_a_cpu_kernel(seen):
        yield Doubt(DoubtKind.CPU_KERNEL_REFUSED, refused)
    for thing in withheld.withheld(seen):
        yield Doubt(DoubtKind.WITHHELD, f"the script asked for {withheld.in_words(thing)}")
    yield from _errors_behind_exit_0(seen)
    for sentence in _work_left_out(record):
        yield Doubt(DoubtKind.SKIPPED_WORK, sentence)


def _other_torch(record: Record) -> str | None:
    """A wheel's name and its code may differ in the build, as 2.8.0 and 2.8.0+cu128 do."""
    stack, imported = record.setup.stack, record.observation.versions.get("torch", "")
    if imported in ("", stack.torch):
        return None
    try:
        ours, its = Version(stack.torch), Version(imported)
    except InvalidVersion:
        return imported
    same = Version(ours.base_version) == Version(its.base_version) and ours.dev == its.dev
    return None if same and ours.local in (None, its.local or ours.local) else imported


def _faults_of_the_gpu_layer(record: Record) -> Iterator[str]:
    seen = record.observation
    if (call := values.event(seen, "unsupported")) is not None:
        yield f"the GPU layer has no stand-in for {call}"
    if (crash := values.event(seen, "crash")) is not None:
        yield f"the GPU layer crashed: {crash}"
    has_died = seen.signal or any(each.signal for each in seen.children)
    if has_died and (op := values.event(seen, "answered")) is not None:
        yield f"the GPU layer had cut {op} short, and may have caused the crash"
    yield from filter(None, [crashes.fault_of_the_layer(record)])


def _out_of_time(seen: Observation) -> str:
    seconds, stall = seen.timed_out_after or 0, seen.stall
    if stall and stall.stood_for:
        return f"it hangs, and was ended after {stall.stood_for:g} s"
    if seen.was_kept_waiting:
        return (
            f"timed out after {seconds:g} s, of which it waited {seen.waited_for_a_core:.0f} s for "
            "a free core; run it again when the machine is less busy"
        )
    if stall and stall.excuse:
        return f"it was still {stall.excuse} after {seconds:g} s, which is no hang; raise --timeout"
    return f"timed out after {seconds:g} s; raise --timeout if it needs longer"


def _errors_behind_exit_0(seen: Observation) -> Iterator[Doubt]:
    def despite_exit_0(words: str) -> Doubt:
        return Doubt(DoubtKind.OTHER_ERROR, f"the script exited 0, but {words}")

    if (error := failures.failure(seen)) and error.type:
        yield despite_exit_0(f"met another error: {failures.described(error)}")
    for child in seen.children:
        if child.left_running:
            sentence = f"the script left a child running ({child.command}); make it wait for that"
            yield Doubt(DoubtKind.SKIPPED_WORK, sentence)
        else:
            yield despite_exit_0(f"its child {child.command} ended: {failures.death(child)}")
    if failed := _TESTS_FAILED.search(seen.output):
        yield despite_exit_0(f"its tests did not pass: {failed[1]}")


def _work_left_out(record: Record) -> Iterator[str]:
    seen = record.observation
    if seen.skipped:
        yield f"a test was skipped: {seen.skipped[0]}; name the bug's own test, as in FILE::TEST"
    if seen.left_early:
        yield f"the script exited at {seen.left_early}, before the rest of its work"
    if untested := record.inferred.get(UNTESTED):
        yield untested
