"""What the watchers inside a probe noted, as parts of an observation."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from pydantic import ValidationError

from torchrepro.evidence.records import Child, Data, EqualDraws, Missing, Raised
from torchrepro.evidence.redaction import without_pythons_folder
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.source.inputs import asks_for_a_gpu, reads_its_input, variables_read
from torchrepro.verdicts.signatures import own_lines

_MOST_KEPT = 20  # of children, and of skipped tests
# By number. A probe runs on Linux, and this host may number them otherwise.
_SIGNAL_NAMES = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP "
    "TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
_SIGNALS = dict(enumerate(_SIGNAL_NAMES.split(), 1))
_NO_FAILURE = ("TERM", "PIPE")  # how pools and pipelines end their members
_CRASHES = ("SEGV", "ABRT", "BUS", "FPE", "ILL")

_Line = TypeVar("_Line", bound=Data)


def lines_of(kind: type[_Line], log: str) -> Iterator[_Line]:
    """The script can write to a log too, so nothing in it is relied on to parse."""
    for line in log.split("\n"):
        with suppress(ValidationError):
            yield kind.model_validate_json(line)


class Note(Data):
    """A line of the log."""

    note: str = ""
    what: str = ""
    name: str = ""
    own: bool = False
    file: str = ""
    line: int = 0
    pid: int = 0
    command: str = ""
    status: int | None = None  # as wait() gives it; None while the process runs
    error: Raised | None = None


@dataclass(frozen=True)
class Notes:
    lines: Sequence[Note]
    clean: Callable[[str], str]

    def children(self, orphans: Sequence[Note]) -> tuple[Child, ...]:
        commands = {each.pid: each.command for each in [*orphans, *self._of("child")]}
        errors = {each.pid: each.error for each in self._of("raised") if each.error}
        ends = [*self._of("ended"), *self._of("unfinished"), *orphans]
        accounted_for = {each.pid for each in [*ends, *self._of("helper")]}
        # A launcher may still be waiting for another rank. The first to fail tells the most.
        # And a shell may have hidden the status of one that ran the script's own code.
        own = {pid for pid, error in errors.items() if own_lines(cleaned(error, self.clean))}
        unreported = (errors.keys() & commands.keys() | own) - accounted_for
        ends += [Note(pid=pid, status=1 << 8, command="process") for pid in sorted(unreported)]
        order = [*errors]
        ends.sort(key=lambda end: order.index(end.pid) if end.pid in order else -1)
        found = []
        for end in ends:
            command = self.clean(without_pythons_folder(commands.get(end.pid) or end.command))
            if end.status is None:
                found.append(Child(command=command, left_running=True))
                continue
            code, number = end.status >> 8 & 0xFF, end.status & 0x7F
            if _SIGNALS.get(code - 128) in _CRASHES and (
                not end.pid or command.startswith("/bin/sh ")
            ):
                code, number = 0, code - 128  # a shell's way to report a signal
            if number and _SIGNALS.get(number) not in _NO_FAILURE:
                found.append(Child(command=command, signal=signal_name(number)))
            elif code:
                error = cleaned(errors[end.pid], self.clean) if end.pid in errors else None
                found.append(Child(command=command, exit_code=code, exception=error))
        return tuple(dict.fromkeys(found))[:_MOST_KEPT]

    def missing(
        self, reproducer: Reproducer, *, made: Collection[str], said: str
    ) -> tuple[Missing, ...]:
        """`made` is what the script's folder held in the end, and `said` is all that it printed."""
        found = []
        for each in self._of("missing"):
            name = self.clean(f"{each.name}/").removesuffix("/") or "."
            if each.what == "file" and (name in made or not (each.own or name in said)):
                continue  # libraries look for many files that they can do without
            found.append(Missing(kind=each.what, name=name, own=each.own, line=each.line))
        unwatched = {each.what for each in self._of("unwatched")}
        found += _asked_in_the_text(reproducer, self.ran(reproducer), unwatched)
        return tuple(dict.fromkeys(found))

    def equal_draws(self) -> EqualDraws | None:
        def names(kind: str) -> tuple[str, ...]:
            return tuple(sorted({self.clean(each.name) for each in self._of(kind)}))

        if not (samples := names("drawn")):
            return None
        return EqualDraws(
            samples=samples, dropout=names("dropout"), missed_some=bool(names("unequal draws"))
        )

    def skipped(self) -> tuple[str, ...]:
        return tuple(self.clean(each.name) for each in self._of("skipped"))[:_MOST_KEPT]

    def muted(self) -> list[str]:
        return [self.clean(each.name) for each in self._of("muted")]

    def ran(self, reproducer: Reproducer) -> tuple[str, ...]:
        loaded = {self.clean(each.file) for each in self._of("ran")}
        return tuple(name for name in reproducer.files if name in loaded - {reproducer.name})

    def _of(self, kind: str) -> Iterator[Note]:
        return (each for each in self.lines if each.note == kind)


def signal_name(number: int) -> str:
    return f"SIG{_SIGNALS[number]}" if number in _SIGNALS else f"signal {number}"


def cleaned(error: Raised, clean: Callable[[str], str]) -> Raised:
    return Raised(
        type=clean(error.type), message=clean(error.message), traceback=clean(error.traceback)
    )


def _asked_in_the_text(
    reproducer: Reproducer, ran: Collection[str], unwatched: Collection[str]
) -> Iterator[Missing]:
    """For what no watcher could see in this run."""
    # These a probe has, with values of its own.
    given = {*reproducer.env, "HOME", "PATH", "USER", "LANG", "TMPDIR", "CUDA_VISIBLE_DEVICES"}
    for name, source in reproducer.sources.items():
        if name != reproducer.name and name not in ran:
            continue
        if "variable" in unwatched or "environment" in unwatched:
            read = (each for each in variables_read(source) if each not in given)
            yield from (Missing(kind="variable", name=each) for each in read)
        if "gpu" in unwatched and asks_for_a_gpu(source):
            yield Missing(kind="gpu", name="cuda")
        if reads_its_input(source):
            yield Missing(kind="input", name="stdin")
