"""Runs in which each of a script's calls to torch is recorded."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from torchrepro.evidence.records import Call, Record
from torchrepro.probing.prober import Prober, Result
from torchrepro.probing.request import Request
from torchrepro.source.syntax import statement_at
from torchrepro.verdicts.symptoms.error import UNSTATED

_VARIABLE = "TORCHREPRO_CALLS"


def recorded(request: Request, **wanted: object) -> Request:
    """Its evidence is that of another script, so no verdict on this one rests on such a run.

    `focus` lists the calls whose native functions are noted, `script_of` is one to write as a
    script, and `reads_cuda` has values read from the GPU.
    """
    env = {**request.script.env, _VARIABLE: json.dumps(wanted)}
    return replace(request, script=replace(request.script, env=env))


def with_only(request: Request, name: str, text: str) -> Request:
    """Another script in its place, which is trusted no more than it is."""
    files = {name: text.encode()}
    script = replace(request.script, name=name, files=files, args=(), launcher=(), mounts=())
    return replace(request, script=script, symptom=UNSTATED, varies=None)


def run_together(prober: Prober, requests: Sequence[Request]) -> list[Result]:
    return [*prober.run_all([(each, 0) for each in requests])]


def calls_in(record: Record | None, request: Request) -> list[Call]:
    """Each at the first line of its statement, since Pythons differ in which line they name."""

    @cache
    def statement(place: str) -> str:
        return statement_of(place, request)

    calls = record.observation.calls if record else ()
    return [each.model_copy(update={"place": statement(each.place)}) for each in calls]


def statement_of(place: str, request: Request) -> str:
    file, _, line = place.rpartition(":")
    if not line.isdecimal() or file not in request.script.files:
        return place
    return str(statement_at(file, request.script.files[file], int(line)))
