"""lab.toml: its format, and reading it with errors that say what to change."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, StringConstraints, ValidationError
from pydantic_core import ErrorDetails

from torchrepro.errors import UsageError, suggest
from torchrepro.evidence.records import AddressOrder
from torchrepro.gpus.modes import MAX_GPUS
from torchrepro.text import with_plain_newlines
from torchrepro.verdicts.judge import Verdict
from torchrepro.verdicts.symptoms import SymptomName

FILENAME = "lab.toml"
SIZE_LIMIT = 256_000
NAME_PATTERN = r"^[a-z0-9][a-z0-9._-]*$"

Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN, max_length=60)]
Link = Annotated[str, StringConstraints(pattern=r"^https?://[^\s<>()\"]+$")]
Role = Literal["removes-cause", "adds-cause", "fix", "claim", "measure"]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


class Variant(Table):
    """How to run a probe. An experiment or a timeline takes what it leaves out from the lab."""

    script: str | None = None
    edits: dict[str, str] = {}
    args: list[str] | None = None
    torch: str | None = None
    apex: str | None = None
    extras: list[str] | None = Field(default=None, alias="with")
    gpus: Annotated[int, Field(ge=0, le=MAX_GPUS)] | None = None
    order: AddressOrder | None = None
    capability: str | None = None
    match: list[str] | None = None
    ignore_values: bool | None = None
    env: dict[str, str] | None = None
    include: list[str] | None = None
    mount: list[str] | None = None
    requirements: str | None = None  # a file
    python: str | None = None
    models: list[str] | None = None
    nproc_per_node: Annotated[int, Field(ge=0, le=MAX_GPUS)] | None = None
    good: str | None = None
    looks_for: SymptomName | None = None  # `symptom` is the lab's sentence about it
    tolerance: Annotated[float, Field(ge=0, le=1)] | None = None
    hangs_after: Annotated[float, Field(ge=1, le=1e6)] | None = None  # seconds


class Experiment(Variant):
    id: Name
    change: str
    role: Role = "measure"
    needs_card: bool = False
    expect: Verdict
    facts: dict[str, JsonValue] = {}
    frames: list[str] = []
    # In place of `expect` on virtual GPUs, for a fault that only a real card raises.
    precondition: dict[str, JsonValue] = {}
    shows: str = ""  # printed only when the prediction holds
    claim_holds: bool | None = None
    # A plain measurement: `expect` only says that it ran, and it is not counted as a prediction.
    predicted: bool = True
    claims: list[str] = []  # true-or-false facts that say whether a claim is borne out


class Timeline(Variant):
    id: Name
    title: str
    first: str | None = Field(default=None, alias="from")
    last: str | None = Field(default=None, alias="to")
    precondition: dict[str, JsonValue] = {}
    cause_fact: str | None = None  # true while the cause is there, whether or not it raises
    explain: bool = False
    # With a package, the timeline runs along the commits of its checkout, on one torch release.
    package: Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")] | None = None
    bad: str | None = None  # a commit that has the bug
    commit_url: Link | None = None  # a commit's hash is added to its end


class Citation(Table):
    text: str
    url: Link


class InferredCommit(Table):
    """One of PyTorch's that only a reading of the source ties to the bug."""

    hash: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{10,40}$")]
    pull_request: int | None = None
    title: str
    text: str  # what it did to the bug, and how that is known


class Manifest(Variant):
    format: Literal[1] = 1
    title: str
    source: Link | None = None
    symptom: str = ""
    affects: str = ""
    cause: str = ""
    advice: str = ""
    fix: str | None = None
    upstream_reproducer: str | None = None
    frames: list[str] = []
    precondition: dict[str, JsonValue] = {}
    inferred: list[str] = []
    cited: list[Citation] = []
    inferred_commit: list[InferredCommit] = []
    experiment: list[Experiment] = []
    timeline: list[Timeline] = []


def read_manifest(path: Path) -> Manifest:
    try:
        with path.open("rb") as file:
            data = file.read(SIZE_LIMIT + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    return parse_manifest(data, str(path))


def parse_manifest(data: bytes, where: str) -> Manifest:
    from bs4.dammit import UnicodeDammit

    if len(data) > SIZE_LIMIT:
        raise UsageError(f"{where} is over {SIZE_LIMIT // 1000} kB. Move code into scripts.")
    # The format has always taken Windows' own encoding too.
    read = UnicodeDammit(data or b" ", user_encodings=["utf-8", "windows-1252"])
    text = with_plain_newlines(read.unicode_markup or "")
    try:
        table = tomllib.loads(text, parse_float=_Unquoted)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{where} is not valid TOML: {error}. {_toml_hint(text)}") from None
    for each in [table, *_subtables(table)]:
        if isinstance(each.get("match"), str):
            each["match"] = [each["match"]]
    try:
        return Manifest.model_validate(table)
    except ValidationError as error:
        problems = dict.fromkeys(map(_explained, error.errors()))
        raise UsageError(f"{where}: {' '.join(problems)}") from None


def _toml_hint(text: str) -> str:
    if bare := re.search(r"^\s*(\w+)\s*=\s*(v?\d+\.\d+[\w.+]*)\s*$", text, re.MULTILINE):
        return f'Write {bare[1]} = "{bare[2]}".'
    # What a web page or a word processor leaves where TOML wants a plain space or quote.
    if pasted := re.search(r"^[\w =]*([\xa0\u2018\u201c])", text, re.MULTILINE):
        return f"Type a plain character in place of the {unicodedata.name(pasted[1]).lower()}."
    return "Correct it there."


class _Unquoted(float):
    """A TOML float that remembers how it was typed: 1.10 is not 1.1 when it is a version."""

    def __init__(self, text: str) -> None:
        self.text = text


def _subtables(table: dict[str, Any]) -> list[dict[str, Any]]:
    lists = [value for value in table.values() if isinstance(value, list)]
    return [each for values in lists for each in values if isinstance(each, dict)]


def _explained(problem: ErrorDetails) -> str:
    location, value = problem["loc"], problem["input"]
    *parents, key = [f"#{part + 1}" if isinstance(part, int) else part for part in location]
    place = f" in {' '.join(parents)}" if parents else ""
    if problem["type"] == "extra_forbidden":
        models: dict[object, type[Table]] = {
            "experiment": Experiment,
            "timeline": Timeline,
            "cited": Citation,
            "inferred_commit": InferredCommit,
        }
        fields = models.get(location[0] if parents else None, Manifest).model_fields
        keys = [field.alias or name for name, field in fields.items()]
        return f"Unknown key {key!r}{place}. {suggest(key, keys)}"
    if problem["type"] == "missing":
        return f"Add the key {key!r}{place}."
    if problem["type"] == "string_type" and isinstance(value, int | float):
        return f'Put {key}{place} in quotes: "{getattr(value, "text", value)}".'
    if problem["type"] == "literal_error" and isinstance(value, str):
        choices = re.findall(r"'([^']*)'", problem["msg"]) or ["1"]
        return f"{key}{place} cannot be {value!r}. {suggest(value, choices)}"
    return f"{key}{place}: {problem['msg']}."
