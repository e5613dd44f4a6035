"""The evidence format. A record holds what happened, never what it means."""

import datetime
from collections.abc import Iterable
from operator import not_
from typing import Final, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, JsonValue

from torchrepro.files import digest

FORMAT: Final = 2
UNTESTED = "untested"  # in a record's `inferred`: why the script's text shows that it tests nothing

RunnerName = Literal["docker", "local"]
GpuMode = Literal["nvidia", "split", "virtual", "none"]
AddressOrder = Literal["descending", "ascending"]
Control = Literal["other kernels", "on the CPU", "no hook"]  # docs/values.md says what each asks
Span = tuple[int, int]  # a first and a last line
Omission = Literal[  # why work never ran
    "skipped",  # the script stopped short of it, or found the machine wanting
    "bypassed",  # the script went on without it: a switch was off, a loop empty, a call missing
    "partly",
    "alternative",  # another branch worked in its place
    "conditional",  # a result decided against it
    "optional",  # the script can do without it
    "untraced",  # it may have run
]


class Data(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Stored(Data):
    """Fields that a later release added are kept, and written back."""

    model_config = ConfigDict(extra="allow")


class StackInfo(Stored):
    origin: Literal["catalogue", "wheel", "host", "image"]
    torch: str
    python: str
    lock: str  # a digest of every package and overlay
    torch_sha256: str = ""
    apex: str | None = None
    extras: tuple[str, ...] = ()
    overlays: tuple[str, ...] = ()
    # Stubs stood for NVIDIA's large libraries. Written only when set, so older keys stay the same.
    lean: bool = Field(default=False, exclude_if=not_)
    # Packages, pins and models that were inferred, and could not be had.
    left_out: tuple[str, ...] = Field(default=(), exclude_if=not_)


class GpuInfo(Stored):
    mode: GpuMode
    count: int = 0
    cards: tuple[str, ...] = ()
    driver: str = ""
    layer: str = ""  # a digest of the native layer's source
    order: AddressOrder | None = None
    memory: int | None = None
    computes: bool = Field(default=False, exclude_if=not_)  # values came from the CPU's kernels
    capability: str = Field(default="", exclude_if=not_)  # the virtual card's, if one was asked for


class ScriptInfo(Stored):
    name: str
    args: tuple[str, ...]
    digest: str  # of the script, the files that it uses, and the variables that it was given


class Limits(Stored):
    seconds: float
    memory: int | None = None  # only a container has this limit


class Container(Stored):
    image: str
    image_id: str
    cards_through: str = ""  # how the engine handed over real cards


class Cpu(Stored):
    model: str
    instructions: str  # the extensions that torch chooses its kernels by


class Toolchain(Stored):
    origin: Literal["lock", "image", "machine"]  # the machine's only when CC or CXX names it
    compiler: str
    lock: str = ""


class CommitInfo(Stored):
    """Enough of a package's commit for a report that has no checkout to look it up in."""

    package: str
    sha: str
    date: datetime.date
    position: int = 0  # along its first parents; 0 when it was not reached along them
    # Only the two runs that confirm a commit have the following.
    title: str = Field(default="", exclude_if=not_)
    pull_request: int | None = Field(default=None, exclude_if=not_)
    before: bool = Field(default=False, exclude_if=not_)  # the code was as it stood just before it


class Setup(Stored):
    """A probe as it is published: contents, secrets and local paths are reduced to digests."""

    script: ScriptInfo
    stack: StackInfo
    runner: RunnerName
    gpu: GpuInfo
    attempt: int = 0
    traced: bool = False
    # Format 1 has none of the following.
    contents: str = ""  # a digest of every field of the probe, named here or not
    limits: Limits | None = None
    container: Container | None = None
    requirements: tuple[str, ...] = ()  # as they were asked for; `stack.extras` is what they gave
    models: tuple[str, ...] = ()  # each as name@commit
    commits: tuple[CommitInfo, ...] = ()
    environment: tuple[str, ...] = ()  # the names of the variables that were passed on
    toolchain: Toolchain | None = None
    cpu: Cpu | None = None
    control: Control | None = None  # the run only tests what another one showed

    @property
    def key(self) -> str:
        """Format 1's keys stay as they were, since a later field counts only when it is set."""
        later = Setup.model_fields.keys() - {
            "script",
            "stack",
            "runner",
            "gpu",
            "attempt",
            "traced",
        }
        unused = {name for name in later if not getattr(self, name)}
        return digest(self.model_dump(mode="json", exclude=unused))


class Raised(Stored):
    type: str
    message: str
    traceback: str


class Handled(Raised):
    """One that the script went on from. It is "foreseen" if the script asked for it."""

    how: Literal["reported", "silenced", "foreseen"]


class Unrun(Stored):
    """A statement that does work and never ran, or ran only in part."""

    lines: Span
    why: Omission
    code: str = ""  # of the first that has this reason


class Coverage(Stored):
    """Of one of the script's files."""

    ran: tuple[Span, ...] = ()
    spared: tuple[Span, ...] = ()  # only a failure leads to these, and the check for it was made
    unrun: tuple[Unrun, ...] = ()


class Witness(Stored):
    """What the script's own code did, in all of its threads and processes."""

    files: dict[str, Coverage]
    handled: tuple[Handled, ...] = ()
    banners: tuple[str, ...] = ()  # texts that it printed, and may have whatever its results were
    relabels: tuple[str, ...] = ()  # texts that it raises as torch's, or for whatever it catches
    names: tuple[str, ...] = ()  # of its own classes and functions, that it printed or raised
    muted: tuple[str, ...] = ()  # warnings that it filtered, and prints that went elsewhere
    unsaid: tuple[str, ...] = ()  # texts that it did not print, if it read virtual GPUs' values


class LayerEvent(Stored):
    """What the GPU layer noticed; see docs/gpus.md."""

    kind: str
    detail: str


class Child(Stored):
    """A process that the script's own code started, and that did not end well."""

    command: str
    exit_code: int | None = None
    signal: str | None = None
    left_running: bool = False
    exception: Raised | None = None


class Missing(Stored):
    """Something that was asked for and that the probe did not have."""

    kind: str  # variable, setting, file, listing, pattern, module, program, network, gpu or input
    name: str
    own: bool = True  # the script's own code asked, and not a library
    line: int = 0  # at which it asked, where that is known
    withheld: bool = False  # run by hand, the script would have had it


class Resources(Stored):
    """Of the script and the children that it waited for."""

    peak_memory: int  # the largest resident size of any one process, in bytes
    cpu_seconds: float


class Printed(Stored):
    """What one statement of the script printed or logged, each time that it ran."""

    place: str
    code: str
    texts: tuple[str, ...]


class Cost(Stored):
    """Of the script's own work: what imports take is left out."""

    seconds: float  # also without the time that it waited for a free core
    wall_seconds: float
    memory: int  # the peak of the process that grew most, in bytes
    cuda_memory: int = 0  # the allocator's peak


class Standing(Stored):
    command: str
    stacks: str = ""  # of each thread, if the process is a Python


class Stall(Stored):
    """Where a script stood when it was ended."""

    processes: tuple[Standing, ...] = ()
    stood_for: float = 0  # seconds at its own work; 0 if the time limit came before the patience
    excuse: str = ""  # importing, compiling or downloading
    place: str = ""  # the script's statement, or the loop that holds it
    statement: str = ""  # the first line of that one's code
    within: str = ""  # the innermost function, if that is a library's


class NativeFrame(Stored):
    library: str
    function: str = ""  # without its arguments; empty where the library does not name it


class Crash(Stored):
    """The stacks of the first thread that crashed, innermost first."""

    python: str = ""  # frames as a traceback writes them
    native: tuple[NativeFrame, ...] = ()


class Value(Stored):
    """An argument or a result of a call. Only numbers have more than a form."""

    form: str  # float32[2, 3]
    strides: tuple[int, ...] = ()  # unless it is contiguous
    shown: str = ""  # its first elements
    checksum: int | None = None
    not_finite: int = 0  # a checksum of where its NaNs and infinities are
    projections: tuple[float, ...] = ()  # of floats: the length, and sums with fixed weights


class Call(Stored):
    """One call that the script made to torch, or the backward step of one."""

    number: int
    name: str = ""
    place: str = ""  # the script's line that led to it
    within: int = 0  # the number of the module's call or the backward pass that made it
    inputs: tuple[Value, ...] = ()
    outputs: tuple[Value, ...] | None = None  # None if it did not return
    error: str = ""
    warnings: tuple[str, ...] = ()
    by_chance: bool = False  # its values are drawn at random, or left as memory held them
    forward: int = 0  # for a backward step: the number of its call
    node: str = ""  # and autograd's name for it
    # Only a call in focus has the following.
    script: str = ""
    ops: tuple[str, ...] = ()  # that it dispatched, in order
    identifiers: tuple[str, ...] = ()  # in the names of the native functions that it entered
    sources: tuple[str, ...] = ()  # the files of those functions, without their endings


class TestOutcome(Stored):
    """Of a test; or of a file or a folder whose tests could not be collected, with "" for all."""

    __test__ = False  # for pytest

    test: str
    outcome: Literal["passed", "failed", "skipped", "unfinished", "not reached"]
    error: Raised | None = None
    why: str = ""  # where there is no error


class EqualDraws(Stored):
    """What a run asked for, whose draws were to be the same on every release."""

    samples: tuple[str, ...] = ()  # for each process, a checksum of their kinds, sizes and number
    dropout: tuple[str, ...] = ()  # its rates and any unusual effect; it was turned off
    missed_some: bool = False


class Observation(Stored):
    exit_code: int | None = None
    signal: str | None = None  # SIGSEGV
    timed_out_after: float | None = None
    out_of_memory: bool = False
    exception: Raised | None = None
    output: str = ""
    omitted_bytes: int = 0  # cut from the middle of the output
    facts: dict[str, JsonValue] = {}
    versions: dict[str, str] = {}
    events: tuple[LayerEvent, ...] = ()
    executed: tuple[tuple[str, int], ...] = ()  # when traced: the file and line of each function
    seconds: float = 0
    # Format 1 has none of the following.
    hung_after_error: bool = False
    waited_for_a_core: float = 0  # seconds, of a run that met its time limit
    children: tuple[Child, ...] = ()
    caught: tuple[Raised, ...] = ()  # by the script's own code, and seemingly a failure to it
    missing: tuple[Missing, ...] = ()
    skipped: tuple[str, ...] = ()  # tests, each with its reason
    ran: tuple[str, ...] = ()  # the script's own files that Python loaded
    echoes: tuple[str, ...] = ()  # lines of output that only quote the script's source
    resources: Resources | None = None
    witness: Witness | None = None  # older records have none, and neither has a run that is timed
    crash: Crash | None = None
    # `output` holds both streams. They are also kept apart, unless nothing came on the second.
    stdout: str = ""
    stderr: str = ""
    tests: tuple[TestOutcome, ...] = ()  # only of a suite that was run for a matrix
    equal_draws: EqualDraws | None = None  # only of a run that was to get those
    calls: tuple[Call, ...] = ()  # only of a run that was asked to record them
    unfetched: tuple[str, ...] = ()  # optional parts of the stack, which the run did not come near
    # Only records from before the witness have these two.
    expected: tuple[Raised, ...] = ()  # caught, and seemingly no failure to the script
    left_early: str = ""  # the place of an exit that skipped the rest of the script's work
    # Only a run that was watched for a comparison has the following.
    printed: tuple[Printed, ...] = ()
    printed_rest: str = ""  # a checksum of the prints that there was no room for
    written: dict[str, int] = {}  # a checksum of each file that the run made or changed
    draws: str = ""  # a checksum of torch's random draws; empty if there were none
    cost: Cost | None = None
    imported_torch: bool = False
    stall: Stall | None = None

    @property
    def standard_output(self) -> str:
        return self.stdout if self.stderr else self.output

    @property
    def was_kept_waiting(self) -> bool:
        """So long that it might have ended in time on an idle machine."""
        return self.waited_for_a_core > (self.timed_out_after or 0) / 4


class Record(Stored):
    format: Literal[1, 2] = 1
    date: AwareDatetime
    setup: Setup
    observation: Observation
    inferred: dict[str, str] = {}  # what was worked out from the script, and not stated


def merged(spans: Iterable[Span]) -> tuple[Span, ...]:
    """In order, with those that touch made one."""
    found: list[Span] = []
    for first, last in sorted(spans):
        if found and first <= found[-1][1] + 1:
            found[-1] = found[-1][0], max(last, found[-1][1])
        else:
            found.append((first, last))
    return tuple(found)


def holds(spans: Iterable[Span], line: int) -> bool:
    return any(first <= line <= last for first, last in spans)
