"""Records made by hand, for the tests of rules that only read them."""

import datetime

from torchrepro.evidence.records import (
    GpuInfo,
    Observation,
    Raised,
    Record,
    ScriptInfo,
    Setup,
    StackInfo,
)
from torchrepro.verdicts.judge import Premises, judge
from torchrepro.verdicts.signatures import Signature
from torchrepro.verdicts.symptoms.error import ErrorSymptom


def record(name="x.py", day=1, gpus=0, inferred=None, **seen):
    setup = Setup(
        script=ScriptInfo(name=name, args=(), digest="0"),
        stack=StackInfo(origin="catalogue", torch="1.4.0", python="3.7.12", lock="0"),
        runner="docker",
        gpu=GpuInfo(mode="virtual" if gpus else "none", count=gpus),
    )
    date = datetime.datetime(2026, 1, day, tzinfo=datetime.UTC)
    return Record(date=date, setup=setup, observation=Observation(**seen), inferred=inferred or {})


def traceback(error, *places):
    frames = (place.split(":") for place in places or ["x.py:1"])
    lines = "".join(f'  File "{file}", line {line}, in f\n' for file, line in frames)
    return f"Traceback (most recent call last):\n{lines}{error}\n"


def raised(error, *places):
    kind, _, message = error.partition(": ")
    return Raised(type=kind, message=message, traceback=traceback(error, *places))


def failed(error, *places, **seen):
    return record(exit_code=1, exception=raised(error, *places), **seen)


def judged(symptom, *runs, known=(), ignore_values=False):
    """`symptom` may be the bug's words."""
    symptom = ErrorSymptom(Signature((symptom,))) if isinstance(symptom, str) else symptom
    return judge(symptom, runs, known, Premises(ignore_values))
