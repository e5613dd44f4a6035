"""The first call whose result differs between the two sides, on the way to the symptom."""

import re
from dataclasses import dataclass, replace

from torchrepro.evidence import failures, tracebacks
from torchrepro.evidence.records import Call, Observation, Record
from torchrepro.explain.call_pairs import OTHER_END, ROUNDING, STRIDES, Pair, origins, paired
from torchrepro.explain.recording import calls_in, recorded, run_together, statement_of, with_only
from torchrepro.explain.sides import Sides
from torchrepro.probing.prober import Prober, Result
from torchrepro.probing.request import Request
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.verdicts.controls import is_a_failed_check
from torchrepro.verdicts.readings import reading_of
from torchrepro.verdicts.signatures import own_lines
from torchrepro.verdicts.symptoms.output import OutputSymptom
from torchrepro.verdicts.symptoms.symptom import Reading
from torchrepro.verdicts.values import event

_MOST_TRIED = 3
COMPILED = "torch.compile"  # one call, whose compiler enters everything
_ONE_CALL = "one_call.py"
_READS_A_FILE = re.compile(r"open\b|load|read|from_?file|mmap|memmap|Dataset|Folder")
_ONLY_PASSES_ON = re.compile(r"wrap|decorat|inner$|_use_grad|_call_impl|__call__|<")


@dataclass(frozen=True)
class DifferingCall:
    bad: Call  # with the native functions that it entered
    good: Call | None  # None if the good side did not make it
    script: str = ""  # of this one call, if that differs in the same way
    only_in_rounding: bool = False
    is_inferred: bool = False  # no data is seen to lead from it to the symptom
    is_private: bool = False  # its values may be the user's data
    # If this call alone is seen to make the symptom: both sides' runs, traced only within it.
    traces: tuple[Observation, ...] = ()

    @property
    def op(self) -> str | None:
        """The dispatcher's, as torch's profiler names it."""
        ops = self.bad.ops or (self.good.ops if self.good else ())
        own = self.bad.name.removesuffix(".forward").rpartition(".")[2]
        if self.bad.node:
            likeliest = [each for each in ops if "backward" in each]
        else:  # a module runs many ops, of which one may have its name
            is_one_op = own.islower()
            likeliest = [*(each for each in ops if each == own.lower()), *ops * is_one_op]
        return next((f"aten::{each}" for each in likeliest), None)


class NoCallError(Exception):
    """Why none can be named."""


def find_differing_call(prober: Prober, sides: Sides) -> DifferingCall:
    request, record = sides.bad.request, sides.bad.record
    if request.symptom.name in ("time", "memory"):
        raise NoCallError("the symptom is a cost, and no result")
    reads_cuda = record.setup.gpu.mode != "virtual" or bool(event(record.observation, "read"))
    is_private = _may_read_data(request.script, record)
    prober = replace(prober, evidence=None) if is_private else prober
    try:
        return replace(
            _Search(prober, sides, reads_cuda, is_private).first(), is_private=is_private
        )
    except NoCallError:
        if call := _from_the_traceback(request, record):
            return DifferingCall(call, None)
        raise


@dataclass(frozen=True)
class _Search:
    prober: Prober
    sides: Sides
    reads_cuda: bool
    is_private: bool

    def first(self) -> DifferingCall:
        candidates = self.candidates()
        for pair in candidates[:_MOST_TRIED]:
            found = self.in_focus(pair)
            replayed = self.replayed(pair, found.script) if found.script else None
            if replayed and _differ_alike(pair, replayed):
                is_all = pair.good and not pair.is_guessed and pair.results_apart > ROUNDING
                return replace(found, traces=found.traces if is_all else ())
            # A script lacks shared memory and settings, so it cannot undo what was plainly seen.
            can_refute = not pair.is_certain or pair.inputs_apart
            is_refuted = replayed and replayed.results_apart <= STRIDES and can_refute
            # With other arguments, a call that fails is the one only if nothing before it is.
            others = (each for each in candidates if each.bad.number != pair.bad.within)
            is_left = pair.results_apart == OTHER_END and not any(
                each.is_certain for each in others
            )
            if (pair.is_certain or is_left) and not is_refuted:
                return replace(found, script="", traces=())
        raise NoCallError(
            "no call with the same arguments gave another result on the way to the bug"
        )

    def candidates(self) -> list[Pair]:
        request = self.sides.bad.request
        bad, good = self._run(self.sides.requests)
        if not _shows(request, bad) or _shows(request, good):
            raise NoCallError("recording the calls changes what the script does")
        assert bad.record
        seen, signature = bad.record.observation, request.signature
        has_stopped = bool(seen.signal or seen.stall or any(each.signal for each in seen.children))
        root = failures.failure(seen) if request.symptom.name == "error" else None
        ending = failures.described(root) if root else ""

        def is_the_bug(call: Call) -> bool:
            if call.error:
                return bool(signature.found_in(call.error)) or call.error[:100] == ending[:100]
            return has_stopped and call.outputs is None

        pairs = paired(
            calls_in(bad.record, request), calls_in(good.record, request), signature.found_in
        )
        found = origins(pairs, _place_of_the_symptom(request, bad.record), is_the_bug)
        # Only the script's own check can fail by a result that it took into Python long before.
        may_guess = not has_stopped and (root is None or is_a_failed_check(root))
        return [each for each in found if may_guess or not each.is_guessed]

    def in_focus(self, pair: Pair) -> DifferingCall:
        """Both sides run again, to tell what that call enters. The bad one writes its script."""
        is_slight = pair.results_apart == ROUNDING
        found = DifferingCall(
            pair.bad, pair.good, only_in_rounding=is_slight, is_inferred=pair.is_guessed
        )
        if pair.bad.name == COMPILED:
            return found
        calls = [each for each in (pair.bad, pair.good) if each]
        requests = [
            recorded(
                request,
                reads_cuda=self.reads_cuda,
                focus=[call.number],
                script_of=call.forward if call.node else call.number,
                private=self.is_private,
            )
            for request, call in zip(self.sides.requests, calls, strict=False)
        ]
        results = run_together(self.prober, requests)
        bad, *good = map(_with_what_it_entered, calls, results)
        traces = tuple(each.record.observation for each in results if each.record)
        return replace(
            found, bad=bad, good=next(iter(good), None), script=bad.script, traces=traces
        )

    def replayed(self, pair: Pair, script: str) -> Pair | None:
        """The same call, as a script of its own makes it on both sides."""
        requests = [with_only(each, _ONE_CALL, script) for each in self.sides.requests]
        bad, good = (calls_in(each.record, requests[0]) for each in self._run(requests))
        pairs = paired(bad, good, self.sides.bad.request.signature.found_in)
        same = (each for each in reversed(pairs) if each.bad.name == pair.bad.name and each.good)
        return next((replace(each, counts_draws=pair.counts_draws) for each in same), None)

    def _run(self, requests: list[Request]) -> list[Result]:
        return run_together(
            self.prober, [recorded(each, reads_cuda=self.reads_cuda) for each in requests]
        )


def _may_read_data(script: Reproducer, record: Record) -> bool:
    """Its values are then neither stored nor shown. It may reach files that it does not name."""
    has_other_files = record.setup.runner == "local" or bool(script.unnamed)
    is_in_reach = has_other_files and any(map(_READS_A_FILE.search, script.sources.values()))
    return is_in_reach or bool(script.mounts) or {*script.used} != script.sources.keys()


def _from_the_traceback(request: Request, record: Record) -> Call | None:
    """For an error from a part of torch whose calls are not recorded, such as an optimizer."""
    raised = failures.failure(record.observation)
    if request.symptom.name != "error" or not raised or is_a_failed_check(raised):
        return None
    frames = tracebacks.frames(raised.traceback)
    last_own = max((at for at, each in enumerate(frames) if each.is_own), default=len(frames))
    called = (each for each in frames[last_own + 1 :] if not _ONLY_PASSES_ON.search(each.function))
    if not (frame := next(called, None)) or not (frame.library_file or "").startswith("torch/"):
        return None
    module = (frame.library_file or "").removesuffix(".py").removesuffix("/__init__")
    place = statement_of(f"{frames[last_own].file}:{frames[last_own].line}", request)
    name = f"{module.replace('/', '.')}.{frame.function}"
    return Call(number=0, name=name, place=place, error=failures.described(raised))


def _shows(request: Request, result: Result) -> bool:
    """Not its verdict, which reading the values on virtual GPUs may leave in doubt."""
    if result.record is None:
        raise NoCallError(result.judgement.reason)
    reading = reading_of(request.symptom, result.record, ignore_values=True)
    return isinstance(reading, Reading) and reading.shows


def _place_of_the_symptom(request: Request, record: Record) -> str | None:
    if isinstance(symptom := request.symptom.core, OutputSymptom):
        key = symptom.differences[0].trait.key
        return statement_of(next(each.place for each in symptom.rows if each.key == key), request)
    raised = failures.failure(record.observation)
    lines = own_lines(raised) if raised else []
    return statement_of("{}:{}".format(*lines[-1]), request) if lines else None


def _with_what_it_entered(call: Call, result: Result) -> Call:
    calls = result.record.observation.calls if result.record else ()
    again = next((c for c in calls if (c.number, c.name) == (call.number, call.name)), call)
    return call.model_copy(
        update={name: getattr(again, name) for name in ("script", "ops", "identifiers", "sources")}
    )


def _differ_alike(pair: Pair, replayed: Pair) -> bool:
    def ending(call: Call | None) -> tuple[bool, str]:
        return (call.outputs is None, call.error[:40]) if call else (False, "")

    endings = [(ending(each.bad), ending(each.good)) for each in (pair, replayed)]
    return endings[0] == endings[1] and pair.results_apart == replayed.results_apart
