"""From the supervisor's reply to an observation that is safe to store and to publish."""

import getpass
import json
import re
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import JsonValue, TypeAdapter, ValidationError

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import ALIGNMENT_FACT, Data, LayerEvent, Observation, Raised
from torchrepro.evidence.tracebacks import without_library_source
from torchrepro.text import printable

_FACT = re.compile(r"^FACT (\{.*\})\n?", re.MULTILINE)
_TRACED = re.compile(r"^([\w./-]+):([0-9]{1,9})$", re.MULTILINE)
_PACKAGES = re.compile(r"""(?<![\w.])/(?:[^\s"':/]+/)*?(?:site|dist)-packages/""")
_STANDARD_LIBRARY = re.compile(r"""(?<![\w.])/(?:[^\s"':/]+/)*?lib/(?=python3\.\d+/)""")


class _Reply(Data):
    exit_code: int | None
    signal: int | None
    timed_out: bool
    out_of_memory: bool
    output: str
    omitted_bytes: int
    ending: str
    events: str
    trace: str
    seconds: float


class _Ending(Data):
    exception: Raised | None = None
    versions: dict[str, str] = {}


def observation_from(stdout: bytes, timeout: float, own_paths: Mapping[str, str]) -> Observation:
    try:
        reply = _Reply.model_validate_json(stdout)
    except ValidationError:
        raise UnavailableError("The probe's result could not be read. Run it again.") from None
    ending = _Ending()
    with suppress(ValueError, RecursionError):  # absent after a crash or os._exit
        ending = _Ending.model_validate(json.loads(reply.ending))

    def clean(text: str) -> str:
        return without_library_source(scrubbed(printable(text), own_paths))

    raised = ending.exception if reply.exit_code != 0 else None
    output, facts = _split_facts(clean(reply.output))
    lines = dict.fromkeys(clean(reply.events).splitlines())
    events = [
        LayerEvent(kind=kind, detail=rest) for kind, _, rest in (x.partition(" ") for x in lines)
    ]
    alignments = [event.detail.rpartition(" ")[2] for event in events if event.kind == "alignment"]
    if worst := min(
        (int(each) for each in alignments if each in ("1", "2", "4", "8", "16")), default=0
    ):
        facts[ALIGNMENT_FACT] = worst
    return Observation(
        exit_code=reply.exit_code,
        signal=_signal_name(reply.signal) if reply.signal else None,
        timed_out_after=timeout if reply.timed_out else None,
        out_of_memory=reply.out_of_memory,
        exception=Raised(**{name: clean(text) for name, text in raised}) if raised else None,
        # The traceback is kept once, in the exception.
        output=output.replace(clean(raised.traceback), "") if raised else output,
        omitted_bytes=reply.omitted_bytes,
        facts=facts,
        versions={clean(name): clean(version) for name, version in ending.versions.items()},
        events=tuple(events),
        executed=tuple((path, int(line)) for path, line in _TRACED.findall(reply.trace)),
        seconds=reply.seconds,
    )


def scrubbed(text: str, own_paths: Mapping[str, str]) -> str:
    """Without this machine's paths or its user's name, and so the same under both runners."""
    for path, replacement in own_paths.items():
        text = text.replace(path, replacement)
    if len(home := str(Path.home())) > 1:
        text = re.sub(rf"(?<![\w.]){re.escape(home)}\b", "/~", text)
    text = _STANDARD_LIBRARY.sub("", _PACKAGES.sub("site-packages/", text)).replace("/~", "~")
    with suppress(OSError, KeyError):
        text = text.replace(f"/{getpass.getuser()}/", "/user/")
    return text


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


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
