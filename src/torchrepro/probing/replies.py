"""From the supervisor's reply to an observation that is safe to store and to publish."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from pydantic import JsonValue, TypeAdapter, ValidationError

from torchrepro.errors import UnavailableError
from torchrepro.evidence.echoes import echoed_lines
from torchrepro.evidence.records import Data, LayerEvent, Observation, Raised, Resources, Stall
from torchrepro.evidence.redaction import scrubbed
from torchrepro.evidence.tracebacks import without_library_source, without_source
from torchrepro.gpus.facts import layer_facts
from torchrepro.probing.native_frames import Named, crash_from
from torchrepro.probing.notes import Note, Notes, cleaned, lines_of, signal_name
from torchrepro.probing.probe import Probe
from torchrepro.probing.recorded_calls import calls_from
from torchrepro.probing.test_outcomes import outcomes_from
from torchrepro.probing.value_uses import with_its_uses_of_values
from torchrepro.probing.watched_runs import cleaned_stall, watched_parts
from torchrepro.probing.witnessing import cannot_trace_hooks, with_its_witness
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.text import printable

_FACT = re.compile(r"^FACT (\{.*\})\n?", re.MULTILINE)
_TRACED = re.compile(r"^([\w./-]+):([0-9]{1,9})$", re.MULTILINE)
_WATCHERS_FRAME = re.compile(
    r'^(.*?)File "[^"]*/inside/startup/[\w/]+\.py", line .*\n(?:\1  +\S.*\n)*', re.MULTILINE
)


class _Reply(Data):
    exit_code: int | None
    signal: int | None
    timed_out: bool
    hung: bool = False  # after an error
    waited: float = 0
    torch: str = ""
    out_of_memory: bool
    output: str
    stdout: str
    stderr: str
    omitted_bytes: int
    ending: str
    events: str
    wants: str = ""
    trace: str
    seconds: float
    notes: str = ""
    orphans: list[Note] = []
    files_at_exit: set[str] = set()
    resources: Resources | None = None
    printed: str = ""
    costs: str = ""
    stall: Stall | None = None
    witness: str = ""
    written: dict[str, int] = {}
    crash_stacks: str = ""
    crash_frames: list[Named] = []
    calls: str = ""
    entered: list[Named] = []
    tests: str = ""


class _Ending(Data):
    exception: Raised | None = None
    versions: dict[str, str] = {}


def fit_to_publish(text: str, script: Reproducer, own_paths: Mapping[str, str]) -> str:
    text = _WATCHERS_FRAME.sub("", text) if "/inside/startup/" in text else text
    return without_library_source(scrubbed(printable(script.without_secrets(text)), own_paths))


def observation_from(stdout: bytes, probe: Probe, own_paths: Mapping[str, str]) -> Observation:
    script, timeout = probe.script_to_run, probe.limits.seconds
    try:
        reply = _Reply.model_validate_json(stdout)
    except ValidationError:
        raise UnavailableError("The probe's result could not be read. Run it again.") from None
    ending = _Ending()
    with suppress(ValueError, RecursionError):  # absent after a crash or os._exit
        ending = _Ending.model_validate(json.loads(reply.ending))

    clean = partial(fit_to_publish, script=probe.reproducer, own_paths=own_paths)
    notes = Notes([*lines_of(Note, reply.notes)], clean)
    raised = cleaned(ending.exception, clean) if ending.exception and reply.exit_code != 0 else None
    printed, facts = _split_facts(clean(reply.output))
    lines = (
        line.partition(" ")
        for line in dict.fromkeys(clean(reply.wants + reply.events).splitlines())
    )
    events = tuple(LayerEvent(kind=kind, detail=detail) for kind, _, detail in lines)
    facts.update(layer_facts(events))
    children = notes.children(reply.orphans)
    stall = reply.stall and cleaned_stall(reply.stall, clean, script)
    if stall and stall.stood_for:
        timeout = stall.stood_for
    has_stalled = bool(stall and stall.stood_for)
    hung = reply.hung or (has_stalled and raised is not None)
    is_late = reply.timed_out and not hung
    versions = ending.versions or ({"torch": reply.torch} if reply.torch else {})
    has_died = reply.signal or any(child.signal for child in children)
    seen = Observation(
        exit_code=reply.exit_code,
        signal=signal_name(reply.signal) if reply.signal else None,
        timed_out_after=timeout if is_late else None,
        waited_for_a_core=reply.waited if is_late and not has_stalled else 0,
        hung_after_error=hung,
        out_of_memory=reply.out_of_memory,
        exception=raised,
        # The traceback is kept once, in the exception.
        output=printed.replace(raised.traceback, "") if raised else printed,
        stdout=_split_facts(clean(reply.stdout))[0] if reply.stderr else "",
        stderr=clean(reply.stderr),
        omitted_bytes=reply.omitted_bytes,
        tests=outcomes_from(reply.tests, clean),
        equal_draws=notes.equal_draws(),
        facts=facts,
        versions={clean(name): clean(version) for name, version in versions.items()},
        events=events,
        executed=tuple((path, int(line)) for path, line in _TRACED.findall(reply.trace)),
        seconds=reply.seconds,
        children=children,
        skipped=notes.skipped(),
        resources=reply.resources,
        stall=stall,
        crash=crash_from(reply.crash_stacks, reply.crash_frames, clean, of_a_child=not reply.signal)
        if has_died
        else None,
        calls=calls_from(reply.calls, reply.entered, clean),
        written={clean(path): checksum for path, checksum in reply.written.items()},
    )
    if reply.printed or reply.costs:
        seen = seen.model_copy(update=watched_parts(reply.printed, reply.costs, clean, script))
    said = printed + (raised.traceback if raised else "")
    missing = notes.missing(script, made=reply.files_at_exit, said=said)
    echoes = echoed_lines([without_source(said)], script.sources.values())
    seen = seen.model_copy(update={"missing": missing, "ran": notes.ran(script), "echoes": echoes})
    if probe.witnessed:
        misses_hooks = cannot_trace_hooks(probe.stack, probe.gpu.count)
        seen = with_its_witness(seen, reply.witness, notes, script, misses_hooks)
    return with_its_uses_of_values(seen, script)


def _split_facts(output: str) -> tuple[str, dict[str, JsonValue]]:
    facts: dict[str, JsonValue] = {}
    reader = TypeAdapter(dict[str, JsonValue]) if "FACT " in output else None

    def take(line: re.Match[str]) -> str:
        assert reader
        try:
            facts.update(reader.validate_json(line[1]))
        except ValidationError:
            return line[0]
        return ""

    return _FACT.sub(take, output), facts
