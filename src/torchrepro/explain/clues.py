"""What the runs tell of a change in compiled code, for the ranking of commits."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from torchrepro.commits.ranking import Clues
from torchrepro.errors import UnavailableError
from torchrepro.evidence import failures
from torchrepro.evidence.records import Call
from torchrepro.explain.differing_call import COMPILED, DifferingCall
from torchrepro.explain.recording import recorded, with_only
from torchrepro.explain.sides import Baseline, Sides
from torchrepro.probing.probe import inside_version
from torchrepro.probing.prober import Prober
from torchrepro.resources import INSIDE

_ON_BOTH_SIDES = 0.7  # what only one side enters is the likelier to have changed
_INNER_OP = 0.6
_OPERATORS = {
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "getitem": "index",
    "setitem": "index_put",
}
_IN_EVERY_SCRIPT = {"import", "torch", "print", "from", "functional", "tensor", "for"}


def clues_from(prober: Prober, sides: Sides, found: DifferingCall | None) -> Clues:
    if found is None or found.bad.name == COMPILED:
        return _from_the_ending(sides)
    calls = [each for each in (found.bad, found.good) if each]
    common = Counter[str]()
    for side in (sides.bad, sides.good):
        common |= _common_calls(prober, side)

    def weights(kind: str, of_each: Iterable[Iterable[str]]) -> dict[str, float]:
        count = Counter(name for names in of_each for name in {*names})
        return {
            name: (_ON_BOTH_SIDES if sides_in > 1 else 1) / (1 + common[f"{kind} {name}"]) ** 0.5
            for name, sides_in in count.items()
        }

    functions = weights("function", (each.identifiers for each in calls))
    # TH's macros put the type in front of a function's name.
    functions |= {
        bare: weight
        for name, weight in functions.items()
        if (bare := re.sub(r"^TH[A-Za-z]*_((?:Float|Double)(?=[A-Z]))?", "", name)) != name
    }
    ops = {op.strip("_"): _INNER_OP / (1 + common[f"op {op}"]) for each in calls for op in each.ops}
    spread = max(sum(ops.values()), 1) ** 0.5  # of a call that runs many, each says little
    ops = {op: weight / spread for op, weight in ops.items()} | dict.fromkeys(_names_of(found), 1.0)
    errors = {found.bad.error} ^ {found.good.error if found.good else ""}
    warnings = {*filter(sides.bad.request.signature.found_in, found.bad.warnings)}
    return Clues(
        ops=ops,
        functions=functions | {op: max(weight, functions.get(op, 0)) for op, weight in ops.items()},
        sources=weights("source", (each.sources for each in calls)),
        errors=[each.partition(": ")[2] for each in sorted(errors | warnings) if each],
        script_words=_words_of(found.script or sides.bad.request.script.text),
        is_a_fix=sides.is_a_fix,
        is_backward=bool(found.bad.node),
        is_on_cuda=any("cuda" in each.form for each in found.bad.inputs),
    )


def _from_the_ending(sides: Sides) -> Clues:
    endings = [side.record.observation for side in (sides.bad, sides.good)]
    frames = [frame for each in endings if each.crash for frame in each.crash.native[:8]]
    raised = filter(None, map(failures.failure, endings))
    return Clues(
        functions={
            frame.function.split("::lambda")[0].rpartition("::")[2]: 0.5 for frame in frames
        },
        errors=[failures.described(each).partition(": ")[2] for each in raised],
        is_a_fix=sides.is_a_fix,
        is_on_cuda=sides.bad.request.gpus.count > 0,
    )


def _names_of(found: DifferingCall) -> list[str]:
    name = found.bad.name.removesuffix(".forward").rpartition(".")[2].strip("_")
    dispatched = (
        [found.op.removeprefix("aten::").strip("_")] if found.op and not found.bad.node else []
    )
    if found.bad.name.endswith("__"):  # __rpow__ and __ipow__ are pow
        name = re.sub("^[ri](?=add|sub|mul|matmul|.*div|mod|pow|and|x?or)", "", name)
    node = re.fullmatch(r"(\w+?)Backward\d*", found.bad.node)
    of_its_node = [re.sub(r"(?<=[a-z])(?=[A-Z])", "_", node[1]).lower()] if node else []
    return [_OPERATORS.get(name, name), *dispatched, *of_its_node]


def _words_of(script: str) -> frozenset[str]:
    code = re.sub(r'(?s)""".*?"""|#[^\n]*', "", script)
    return frozenset(re.findall(r"[A-Za-z_]\w{2,}", code)) - _IN_EVERY_SCRIPT


def _common_calls(prober: Prober, side: Baseline) -> Counter[str]:
    """By function, source and op: how many everyday calls reach it. A build is asked once."""

    def look_up() -> dict[str, int]:
        text = (INSIDE / "everyday_calls.py").read_text(encoding="utf-8")
        request = with_only(side.request.without_gpus(), "everyday_calls.py", text)
        # It is short, so it runs even when the search for the lines has spent the time.
        result = prober.until(math.inf).run(recorded(request, focus=[*range(1, 200)]))
        if not (calls := result.record.observation.calls if result.record else ()):
            raise UnavailableError(
                f"Everyday calls failed on {side.label}: {result.judgement.reason}"
            )
        return Counter(
            key for key, _ in {(key, each.name) for each in calls for key in _reached(each)}
        )

    name = f"everyday-calls/{side.record.setup.stack.lock}-{inside_version()}.json"
    return Counter(prober.store.remembered(name, dict[str, int], look_up))


def _reached(call: Call) -> list[str]:
    kinds = {"function": call.identifiers, "source": call.sources, "op": call.ops}
    return [f"{kind} {name}" for kind, names in kinds.items() for name in names]
