"""The first call whose result differs between the two sides, on the way to the symptom."""

from dataclasses import dataclass, replace

from torchrepro.evidence import failures
from torchrepro.evidence.records import Call, Observation, Record
from torchrepro.explain.call_pairs import OTHER_END, ROUNDING, Pair, origins, paired
from torchrepro.explain.recording import calls_in, recorded, run_together, statement_of, with_only
from torchrepro.explain.sides import Sides
from torchrepro.probing.prober import Prober, Result
from torchrepro.probing.request import Request
from torchrepro.verdicts.readings import reading_of
from torchrepro.verdicts.signatures import own_lines
from torchrepro.verdicts.symptoms.output import OutputSymptom
from torchrepro.verdicts.symptoms.symptom import Reading
from torchrepro.verdicts.values import event

_MOST_TRIED = 3
COMPILED = "torch.compile"  # one call, whose compiler enters everything
_ONE_CALL = "one_call.py"


@dataclass(frozen=True)
class DifferingCall:
    bad: Call  # with the native functions that it entered
    good: Call | None  # None if the good side did not make it
    script: str = ""  # of this one call, if that differs in the same way
    only_in_rounding: bool = False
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
    request, bad_record = sides.bad.request, sides.bad.record
    if request.symptom.name in ("time", "memory"):
        raise NoCallError("the symptom is a cost, and no result")
    setup = bad_record.setup
    reads_cuda = setup.gpu.mode != "virtual" or bool(event(bad_record.observation, "read"))
    search = _Search(prober, sides, reads_cuda)
    candidates = search.candidates()
    for pair in candidates[:_MOST_TRIED]:
        is_opaque = pair.bad.name == COMPILED
        found, script = (
            (DifferingCall(pair.bad, pair.good), "") if is_opaque else search.in_focus(pair)
        )
        replayed = search.replayed(pair, script) if script else None
        is_kept = replayed is not None and _differ_alike(pair, replayed)
        is_refuted = replayed is not None and not replayed.results_apart
        # With other arguments it is the one only if nothing before it is, and nothing refutes that.
        is_left = pair.results_apart == OTHER_END and not any(
            c.is_certain and c.bad.number != pair.bad.within for c in candidates
        )
        if pair.is_certain or is_kept or (is_left and not is_refuted):
            is_all = is_kept and not (pair.is_guessed or found.only_in_rounding) and pair.good
            return replace(found, script=script * is_kept, traces=found.traces if is_all else ())
    raise NoCallError("no call with the same arguments gave another result on the way to the bug")


@dataclass(frozen=True)
class _Search:
    prober: Prober
    sides: Sides
    reads_cuda: bool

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
        return origins(pairs, _place_of_the_symptom(request, bad.record), is_the_bug)

    def in_focus(self, pair: Pair) -> tuple[DifferingCall, str]:
        """Both sides run again, to tell what that call enters. The bad one writes its script."""
        script = self.sides.bad.request.script
        private = bool(script.mounts) or script.files.keys() != script.sources.keys()
        calls = [each for each in (pair.bad, pair.good) if each]
        requests = [
            recorded(
                request,
                reads_cuda=self.reads_cuda,
                focus=[call.number],
                script_of=call.forward if call.node else call.number,
                private=private,
            )
            for request, call in zip(self.sides.requests, calls, strict=False)
        ]
        results = run_together(self.prober, requests)
        bad, *good = map(_with_what_it_entered, calls, results)
        traces = tuple(each.record.observation for each in results if each.record)
        is_slight = pair.results_apart == ROUNDING
        found = DifferingCall(bad, good[0] if good else None, "", is_slight, traces)
        return found, bad.script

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
