"""Comparing sides that both run to their end: by what they print, and by what they cost."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median, median_high

from torchrepro.diagnosis.sides import Contrast, Side
from torchrepro.evidence.records import Record
from torchrepro.settings.case import Case
from torchrepro.source.value_checks import checks_itself
from torchrepro.text import count_of
from torchrepro.verdicts import values
from torchrepro.verdicts.blind_spots import printed_cpu_values
from torchrepro.verdicts.doubts import Doubt, DoubtKind, NoVerdictError
from torchrepro.verdicts.symptoms import SymptomName
from torchrepro.verdicts.symptoms.any_difference import AnyDifference
from torchrepro.verdicts.symptoms.costs import GAUGES, TIME, CostSymptom, Gauge, Margin, chance_of
from torchrepro.verdicts.symptoms.differences import (
    Difference,
    Output,
    count_noise,
    differences,
    output_of,
)
from torchrepro.verdicts.symptoms.output import OutputSymptom, rows_of
from torchrepro.verdicts.symptoms.watch import Watch

# A coin that shows one face in n runs of one side, and the other in n of the other, has 2 in 4**n.
_RUNS_TO_CONFIRM, _RUNS_AGAINST_CHANCE = 5, 8
_RUNS_WITH_ITS_OWN_SEED = 4
_MOST_PAIRS = 12
_LIKELY = 0.05
_ELIDED = re.compile(r"[\d.\]efn],?\s+\.\.\.,?\s+[-\d\[TFni]")
_LEAVES_IT_TO_CHANCE = re.compile(r"rand|shuffle|[Tt]hread|\bset\(")


# Of one thing that was compared: it differs, that is unclear, or it is alike as the words say.
_Outcome = Contrast | Doubt | str


def strongest_difference(good: Side, bad: Side, case: Case, in_turns: Watch) -> Contrast:
    """The output comes first, and then the cost that grew most."""
    wanted = case.settings.symptom
    gauges = [each for each in GAUGES if each.readings(good.records) and each.readings(bad.records)]
    if TIME in gauges and wanted is None:
        _time_without_the_tracer(good, bad, in_turns)
    gauges.sort(key=lambda gauge: -_growth(gauge, good, bad))

    def outcomes() -> Iterator[tuple[Gauge | None, _Outcome]]:
        if wanted in (None, "output"):
            yield None, _output(good, bad, case)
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
    if wanted in (None, "output") and (doubt := _not_compared(good, bad, wanted)):
        raise NoVerdictError(doubt)
    if good.record(0).setup.gpu.mode == "virtual" and wanted:
        alike.append("time and the host's memory are not compared on virtual GPUs")
    words = f"nothing differs from {good.name}: " + "; ".join(["both run to their end", *alike])
    return Contrast(AnyDifference(words, wanted))


def _time_without_the_tracer(good: Side, bad: Side, in_turns: Watch) -> None:
    """It slows the Pythons of the two sides unequally, which could hide a slowdown."""
    is_traced = bad.records[0].observation.witness is not None
    if is_traced and _least(TIME, bad) > TIME.doubtful.more:
        for side in (good, bad):
            side.finished(0, in_turns)


def _not_compared(good: Side, bad: Side, wanted: SymptomName | None) -> Doubt | None:
    """Why the script's result may differ, although nothing that was compared does."""
    seen = bad.records[0].observation
    if seen.witness is None:
        return None
    written = [each.observation.written for each in (*good.records, *bad.records)]
    always = (
        name for name in seen.written if all(name in e.observation.written for e in bad.records)
    )
    differing = [name for name in always if len({each.get(name) for each in written}) > 1]
    texts = output_of(bad.records[0]).texts.values()
    has_a_result = any(text.strip() not in seen.witness.banners for text in texts)
    if differing and (wanted is None or not has_a_result):
        sentence = (
            f"the file {differing[0]} that it writes is not the same on {good.name}, and only "
            "prints are compared; print its result, or add --symptom output if it does"
        )
        return Doubt(DoubtKind.NOT_COMPARABLE, sentence)
    if has_a_result or seen.written or (wanted is None and checks_itself(bad.request.script.text)):
        return None
    sentence = (
        "both sides run to their end, but the script prints and checks no result, so there is none "
        "to compare; print one, or say with --symptom what the bug is"
    )
    return Doubt(DoubtKind.NOT_COMPARABLE, sentence)


def _differences(
    records: Sequence[Sequence[Record]], case: Case
) -> tuple[list[Difference], list[list[Output]], bool]:
    """With each side's outputs, and whether they are too slight to be called the bug."""
    outputs = [[*map(output_of, side)] for side in records]
    found = differences(outputs[0], outputs[1], case.tolerance)
    if found or records[1][0].observation.witness is None:
        return found, outputs, False
    stated = case.settings.tolerance
    close = [[output_of(e, closely=True, exactly=stated is None) for e in side] for side in records]
    slight = differences(close[0], close[1], stated or 0)
    return (slight, close, True) if slight else ([], outputs, False)


def _output(good: Side, bad: Side, case: Case) -> _Outcome:
    records, tolerance = (good.records, bad.records), case.tolerance
    found, (goods, bads), is_slight = _differences(records, case)
    draws: tuple[set[str], set[str]] = (set(), set())
    needed, reseeded = _RUNS_TO_CONFIRM, False
    first = len(bads)
    while found and (attempt := len(bads)) < max(needed, first + 3):
        reseeded = draws[0] != draws[1] and attempt >= max(_RUNS_WITH_ITS_OWN_SEED, first + 2)
        for side, runs, drawn in zip((good, bad), records, draws, strict=True):
            record = side.record(attempt, Watch(shaken=True, reseeded=reseeded))
            if side.doubt_about(record):  # it cannot bear the shaking
                record = side.finished(attempt)
            runs.append(record)
            drawn |= set() if reseeded else {record.observation.draws}
        found, (goods, bads), is_slight = _differences(records, case)
        if any(draws[0] | draws[1]) or _LEAVES_IT_TO_CHANCE.search(bad.request.script.text):
            needed = _RUNS_AGAINST_CHANCE + 2 * (draws[0] != draws[1] and len(draws[1]) == 1)
    garbage = (values.unknown_value(each.observation, False) for side in records for each in side)
    if found and any(garbage):
        reason = "its output differs, but it reads values that virtual GPUs did not compute"
        return Doubt(DoubtKind.UNKNOWN_VALUE, f"{reason}; use a real card")
    if found:
        rows = rows_of(found, bads[0], goods[0])
        symptom = OutputSymptom(tuple(found), rows, bad.name, good.name, tolerance)
        if not is_slight:
            return Contrast(symptom)
        return Doubt(
            DoubtKind.UNCONFIRMED,
            f"{symptom.contrast(found[0], bads[0])} in every run, which may be only rounding, a "
            "measure of time or size, or a class that moved. If it is the bug, print the bare "
            "number and add --tolerance 0; if it is rounding, accept it with --tolerance 0.001",
        )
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
    if records[1][0].observation.witness and any(map(_ELIDED.search, bads[0].texts.values())):
        reason = "its output agrees, but it prints a tensor only in part; print its shape and sum"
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
    return min(gauge.readings(side.every_record if gauge is TIME else side.records))


def _seems_over(margin: Margin, gauge: Gauge, good: Side, bad: Side) -> bool:
    return _least(gauge, bad) > margin.above(_least(gauge, good))


def _growth(gauge: Gauge, good: Side, bad: Side) -> float:
    return _least(gauge, bad) / gauge.plain.above(_least(gauge, good))


def _figures(gauge: Gauge, good: list[Record], bad: list[Record]) -> str:
    here, there = (gauge.shown(median(gauge.readings(side) or [0])) for side in (bad, good))
    return f"{gauge.title} ({here} against {there})"
