"""What every runner does: run one command with some folders in view."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import RunnerName
from torchrepro.progress import Progress

REPLY_LIMIT = 64 * 1024 * 1024  # far above anything the supervisor prints
WITHOUT_LIMITS = (
    "This engine cannot limit a container's memory or processes. A rootless one needs cgroup v2, "
    "with systemd delegating the memory and pids controllers."
)


class RunnerError(UnavailableError):
    """The runner itself failed, so no other stack would fare better."""


@dataclass(frozen=True)
class Job:
    """Paths in `command` and `env` are as the runner's `place` gave them."""

    command: Sequence[str]
    mounts: Mapping[Path, Path]  # in-probe path -> host path, read-only
    env: Mapping[str, str] = field(default_factory=dict)
    cards: Sequence[str] = ()  # UUIDs of the real GPUs to hand over
    image: str | None = None  # to run in, in place of the runner's own
    ends_after_one_line: bool = False  # so that line is all there is to wait for
    writable: Path | None = None  # one of `mounts`; never for a user's code
    on_stderr: Callable[[bytes], None] | None = None  # gets each piece as it comes


class Workplace(Protocol):
    """The part of the store that opening a runner needs."""

    @property
    def root(self) -> Path:
        """The folder that holds the locks."""

    @property
    def progress(self) -> Progress: ...


class Runner(Protocol):
    name: RunnerName

    def place(self, host: Path, role: str) -> Path:
        """Where the probe will find a host folder."""

    def scratch(self, host: Path) -> Path:
        """The probe's one writable folder; `host` is free to be used as it."""

    def run(self, job: Job, timeout: float) -> bytes:
        """The command's stdout. Raises UnavailableError when it gives none in time."""

    def interact(self, job: Job) -> int:
        """Run with the user's terminal attached, and return the exit code."""


@runtime_checkable
class ContainerRunner(Runner, Protocol):
    """What else, of a container, can change an outcome."""

    image: str
    memory: int

    @property
    def enforces_limits(self) -> bool:
        """On memory and processes. An engine that cannot set them ignores them."""

    @property
    def capacity(self) -> tuple[int, int]:
        """The cores and the memory of the engine's machine, which on a Mac is a virtual one."""

    def id_of(self, image: str) -> str: ...

    def card_method(self, cards: Sequence[str]) -> str: ...
