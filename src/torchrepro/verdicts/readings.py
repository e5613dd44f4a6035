"""What one run shows by itself.

A verdict may consult every other run of its script, so each is read once and remembered.
"""

import weakref
from dataclasses import replace

from torchrepro.evidence.records import Record
from torchrepro.verdicts.doubts import DISTURBED, Doubt, DoubtKind
from torchrepro.verdicts.run_doubts import doubt_about
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom

_Question = tuple[Symptom, bool]
# By the record's id, since records cannot be hashed. An entry goes when its record does.
_answers: dict[int, list[tuple[_Question, Reading | Doubt]]] = {}


def reading_of(symptom: Symptom, record: Record, ignore_values: bool) -> Reading | Doubt:
    if id(record) not in _answers:
        weakref.finalize(record, _answers.pop, id(record), None)
    answers, question = _answers.setdefault(id(record), []), (symptom, ignore_values)
    for asked, answer in answers:
        if asked == question:
            return answer
    answer = _read(symptom, record, ignore_values)
    answers.append((question, answer))
    return answer


def _read(symptom: Symptom, record: Record, ignore_values: bool) -> Reading | Doubt:
    if doubt := doubt_about(record, ignore_values):
        return doubt if doubt.kind in DISTURBED else symptom.in_doubtful_run(record, doubt)
    reading = symptom.in_clean_run(record)
    if ignore_values and isinstance(reading, Reading) and (spot := reading.blind_spot):
        return replace(reading, blind_spot=None) if spot.kind is DoubtKind.CPU_VALUES else reading
    return reading
