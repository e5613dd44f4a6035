"""A script made runnable: the one value that every kind of input becomes."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from torchrepro.evidence.records import ScriptInfo
from torchrepro.evidence.redaction import scrubbed
from torchrepro.evidence.secrets import secret_arguments, secret_variables, without_secrets
from torchrepro.files import digest
from torchrepro.reproducers.requirements import Requirements
from torchrepro.source.needs import Needs


@dataclass(frozen=True)
class Mount:
    """A file or folder that a probe reads where it lies."""

    path: Path
    aliases: tuple[str, ...]  # relative to the probe's own folder, or to its home with "~/"
    listing: str  # a digest of its files' names, sizes and times


@dataclass(frozen=True)
class Reproducer:
    name: str  # the file that is run
    args: tuple[str, ...]
    files: Mapping[str, bytes]  # by path relative to the script's folder
    imports: frozenset[str]  # top-level modules that it takes from the stack
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: tuple[Mount, ...] = ()
    launcher: tuple[str, ...] = ()  # between `python` and the file, as in ("-m", "pytest")
    targets: tuple[str, ...] = ()  # started in that file's place: a module, or several tests
    import_paths: tuple[str, ...] = ()  # folders of its own that Python would not search by itself
    inferred: Mapping[str, str] = field(default_factory=dict)  # goes into each record
    # These change no run, so they are in no key.
    origins: tuple[Path, ...] = field(default=(), compare=False)  # where it would run by hand
    # The project's files that nothing in the code leads to.
    unnamed: frozenset[str] = field(default=frozenset(), compare=False)
    declared: Requirements = field(default_factory=Requirements, compare=False)  # by its project
    needs: Needs = field(default_factory=Needs, compare=False)  # the request takes these up
    installs: Requirements = field(default_factory=Requirements, compare=False)  # a notebook's
    is_a_strangers: bool = field(default=False, compare=False)  # it never ran on this machine
    passed_on: tuple[str, ...] = field(default=(), compare=False)  # variables given by name alone
    format_1_digest: str = field(default="", compare=False)  # when more files were copied

    @cached_property
    def info(self) -> ScriptInfo:
        mounts = [(mount.path.name, mount.listing) for mount in self.mounts]
        given = [part for part in (dict(self.env), mounts, self.launcher, self.targets) if part]
        return ScriptInfo(name=self.name, args=self.args, digest=digest_of(self.files, *given))

    @cached_property
    def secrets(self) -> dict[str, str]:
        """Names by value."""
        return secret_arguments(self.args) | secret_variables(self.env, self.passed_on)

    @cached_property
    def published_args(self) -> tuple[str, ...]:
        return tuple(scrubbed(self.without_secrets(arg)) for arg in self.args)

    def without_secrets(self, text: str) -> str:
        return without_secrets(text, self.secrets)

    @property
    def title(self) -> str:
        return " ".join(self.targets) or self.name

    @property
    def used(self) -> list[str]:
        """The files that its code imports or names."""
        return [name for name in self.files if name not in self.unnamed]

    @property
    def text(self) -> str:
        return self.files[self.name].decode(errors="replace")

    @property
    def sources(self) -> dict[str, str]:
        """The text of each Python file that it uses, the script's first."""
        names = [self.name, *(name for name in self.used if name.endswith(".py"))]
        return {name: self.files[name].decode(errors="replace") for name in names}

    def copy_to(self, folder: Path) -> None:
        for name, data in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)


def digest_of(files: Mapping[str, bytes], *more: object) -> str:
    return digest({name: hashlib.sha256(data).hexdigest() for name, data in files.items()}, *more)


@dataclass(frozen=True)
class Invocation:
    """How a file is to be started, and what goes with it."""

    args: Sequence[str] = ()
    cwd: Path | None = None  # arguments that name files there bring those files along
    provided: Collection[str] = ()  # modules that the stack supplies, even if they lie beside it
    env: Sequence[str] = ()  # NAME=VALUE, or NAME for the caller's value
    include: Sequence[Path] = ()
    mount: Sequence[Path] = ()
    edit: Callable[[str], str] | None = None
    top: Path | None = None  # of a lab: no file above it is read
    test: str = ""  # what follows `::` in the file's name
    processes: int | None = None  # for torch's launcher; 0 for none, and None to work it out
    gpus: int | None = None  # when that is stated
    no_infer: Collection[str] = ()
    with_its_project: bool = False  # the files that git tracks, and what they declare


class Kind(Protocol):
    def accepts(self, path: Path) -> bool:
        """Whether the file is of this kind."""

    def load(self, path: Path, invocation: Invocation) -> Reproducer:
        """Raises UsageError when the file cannot be made to run."""
