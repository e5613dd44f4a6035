"""Comparing sides that both run to their end: by what they print, and by what they cost."""

import re
from collections.abc import Iterator
from dataclasses import replace
from statistics import median, median_high

from torchrepro.diagnosis.sides import Contrast, Side
from torchrepro.evidence.records import Record
from torchrepro.settings.case import Case
from torchrepro.text import count_of
from torchrepro.verdicts import values
from torchrepro.verdicts.blind_spots import printed_cpu_values
from torchrepro.verdicts.doubts import Doubt, DoubtKind, NoVerdictError
from torchrepro.verdicts.symptoms.any_difference import AnyDifference
from torchrepro.verdicts.symptoms.costs import GAUGES, TIME, CostSymptom, Gauge, Margin, chance_of
from torchrepro.verdicts.symptoms.differences import count_noise, differences, output_of
from torchrepro.verdicts.symptoms.output import OutputSymptom, rows_of
from torchrepro.verdicts.symptoms.watch import Watch

# A coin that shows one face in n runs of one side, and the other in n of the other, has 2 in 4**n.
_RUNS_TO_CONFIRM, _RUNS_AGAINST_CHANCE = 5, 8
_RUNS_WITH_ITS_OWN_SEED = 4
_MOST_PAIRS = 12
_LIKELY = 0.05
_LEAVES_IT_TO_CHANCE = re.compile(r"rand|shuffle|[Tt]hread|\bset\(")


# Of one thing that was compared: it differs, that is unclear, or it is alike as the words say.
_Outcome = Contrast | Doubt | str


def strongest_difference(good: Side, bad: Side, case: Case, in_turns: Watch) -> Contrast:
    """The output comes first, and then the cost that grew most."""
    wanted = case.settings.symptom
    gauges = [each for each in GAUGES if each.readings(good.records) and each.readings(bad.records)]
    gauges.sort(key=lambda gauge: -_growth(gauge, good, bad))

    def outcomes() -> Iterator[tuple[Gauge | None, _Outcome]]:
        if wanted in (None, "output"):
            yield None, _output(good, bad, case.tolerance)
        for gauge in gauges:
            if wanted == gauge.symptom:
                yield gauge, _cost(gauge, good, bad, gauge.asked, gauge.asked, in_turns)
            elif wanted is None and _seems_over(gauge.doubtful, gauge, good, bad):
                yield gauge, _cost(gauge, good, bad, gauge.doubtful, gauge.plain, in_turns)
            elif wanted is None:
                yield gauge, _figures(gauge, good.records, bad.records)

    doubts, alike = [], []
    for used, outcome in outcomes():
        if isinstance(outcome, Contrast):
            others = (
                f"It also differs in {_figures(gauge, good.records, bad.records)}."
                for gauge in gauges
                if gauge is not used and _seems_over(gauge.plain, gauge, good, bad)
            )
            return replace(outcome, remarks=tuple(others))
        if isinstance(outcome, Doubt):
            doubts.append(outcome)
        else:
            alike.append(outcome)
    if doubts:
        raise NoVerdictError(doubts[0])
    if not alike and wanted in ("time", "memory"):
        raise NoVerdictError(Doubt(DoubtKind.NOT_COMPARABLE, f"its {wanted} could not be measured"))
    if good.record(0).setup.gpu.mode == "virtual":
        alike.append("time and the host's memory are not compared on virtual GPUs")
    words = f"nothing differs from {good.name}: " + "; ".join(["both run to their end", *alike])
    return Contrast(AnyDifference(words, includes_errors=wanted in (None, "error")))


def _output(good: Side, bad: Side, tolerance: float) -> _Outcome:
    records = good.records, bad.records
    goods, bads = ([*map(output_of, side)] for side in records)
    found = differences(goods, bads, tolerance)
    draws: tuple[set[str], set[str]] = (set(), set())
    needed, reseeded = _RUNS_TO_CONFIRM, False
    first = len(bads)
    while found and (attempt := len(bads)) < max(needed, first + 3):
        reseeded = draws[0] != draws[1] and attempt >= max(_RUNS_WITH_ITS_OWN_SEED, first + 2)
        for side, outputs, drawn in zip((good, bad), (goods, bads), draws, strict=True):
            record = side.record(attempt, Watch(shaken=True, reseeded=reseeded))
            if side.doubt_about(record):  # it cannot bear the shaking
                record = side.finished(attempt)
            outputs.append(output_of(record))
            drawn |= set() if reseeded else {record.observation.draws}
        found = differences(goods, bads, tolerance)
        if any(draws[0] | draws[1]) or _LEAVES_IT_TO_CHANCE.search(bad.request.script.text):
            needed = _RUNS_AGAINST_CHANCE + 2 * (draws[0] != draws[1] and len(draws[1]) == 1)
    garbage = (values.unknown_value(each.observation, False) for side in records for each in side)
    if found and any(garbage):
        reason = "its output differs, but it reads values that virtual GPUs did not compute"
        return Doubt(DoubtKind.UNKNOWN_VALUE, f"{reason}; use a real card")
    if found:
        rows = rows_of(found, bads[0], goods[0])
        return Contrast(OutputSymptom(tuple(found), rows, bad.name, good.name, tolerance))
    if reseeded and len(draws[1]) == 1:
        return Doubt(
            DoubtKind.CHANCE,
            f"it prints other values than on {good.name}, but the same seed gives other draws "
            "there too; write its inputs out, or have it print a check of its result",
        )
    rests = {each.observation.printed_rest for side in records for each in side}
    if len(rests) > 1 or "unknown" in rests:
        reason = "the start of its output agrees, and the rest is too long to compare; print less"
        return Doubt(DoubtKind.OUTPUT_CUT, reason)
    if not bads[0].tokens:
        return "the script's own code prints no result"
    if doubt := printed_cpu_values(records[1][0].observation):
        return doubt
    noise = count_noise(bads, tolerance)
    aside = f", leaving out {count_of(noise, 'value')} such as timings and random draws" * bool(
        noise
    )
    prints = count_of(len(bads[0].tokens), "print")
    return f"the same output within {tolerance:g} in {prints}{aside}"


def _cost(
    gauge: Gauge, good: Side, bad: Side, least: Margin, enough: Margin, in_turns: Watch
) -> _Outcome:
    """Under the `least` margin it is absent, and over `enough` it is the bug."""
    samples: tuple[list[Record], list[Record]] = ([], [])
    for attempt in range(_MOST_PAIRS):
        turns = list(zip((good, bad), samples, strict=True))
        for side, records in turns[:: -1 if attempt % 2 else 1]:
            records.append(side.finished(attempt, in_turns if gauge is TIME else None))
        goods, bads = map(gauge.readings, samples)
        if not goods or not bads:
            break
        floor, bar = ([*map(margin.above, goods)] for margin in (least, enough))
        figures = _figures(gauge, *samples)
        if (chance := chance_of(bads, bar)) <= gauge.chance:
            symptom = CostSymptom(gauge, median(goods), median(bads), good.name, bad.name)
            typical = next(each for each in samples[1] if gauge.read(each) == median_high(bads))
            method = f" (medians of {len(bads)} runs each, in turns; p = {chance:.1g})"
            return Contrast(symptom, samples=samples, typical=typical, method=method)
        if chance_of(floor, bads) <= _LIKELY:
            return figures
        if max(chance_of(bads, floor), chance_of(bar, bads)) <= _LIKELY:
            break
    advice = "use a quieter machine, or have the script do more work"
    if least != enough:
        advice = f"if that is the bug, add --symptom {gauge.symptom}"
    reason = (
        f"it may differ from {good.name} in {_figures(gauge, *samples)}, but "
        f"{len(samples[1])} runs of each show no clear margin; {advice}"
    )
    return Doubt(DoubtKind.CHANCE, reason)


def _least(gauge: Gauge, side: Side) -> float:
    """Noise only adds."""
    return min(gauge.readings(side.records))


def _seems_over(margin: Margin, gauge: Gauge, good: Side, bad: Side) -> bool:
    return _least(gauge, bad) > margin.above(_least(gauge, good))


def _growth(gauge: Gauge, good: Side, bad: Side) -> float:
    return _least(gauge, bad) / gauge.plain.above(_least(gauge, good))


def _figures(gauge: Gauge, good: list[Record], bad: list[Record]) -> str:
    here, there = (gauge.shown(median(gauge.readings(side) or [0])) for side in (bad, good))
    return f"{gauge.title} ({here} against {there})"
