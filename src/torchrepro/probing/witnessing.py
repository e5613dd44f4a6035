"""What the tracer inside a probe noted, as the witness of an observation."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from torchrepro.evidence import failures, tracebacks
from torchrepro.evidence.records import (
    Coverage,
    Data,
    Handled,
    Observation,
    Raised,
    StackInfo,
    Unrun,
    Witness,
)
from torchrepro.probing.notes import Notes, cleaned, lines_of
from torchrepro.probing.own_texts import with_its_texts
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.reproducers.tests import chosen_tests
from torchrepro.source import work
from torchrepro.source.coverage import Trace, coverage_of
from torchrepro.source.handlers import Handler, handler_at
from torchrepro.source.syntax import parsed, statements_around
from torchrepro.verdicts.signatures import own_lines

_MOST_ERRORS = 20
_DISTINCTIVE = 12  # characters of a message, for it not to be in the output by accident
# Python and torch steer with these, and nothing has gone wrong.
_STEERING = re.compile(r"_?Stop\w+|Empty|Full|SkipTest|CancelledError")
# By method, the errors with which it tells Python that it has nothing more.
_ENDS_A_PROTOCOL = {
    "__getitem__": re.compile(r"IndexError: (?!Dimension|too many)(.*index.* out of|$)"),
    "__getattr__": re.compile("AttributeError"),
}


class _Entry(Data):
    file: str
    line: int = 0
    steps: int = 0  # on that line; 0 when it is known to have run whole
    step: int | None = None
    is_main: bool = False
    lines_with_steps: tuple[int, ...] = ()
    optional_step: int = 0  # a line whose call torch may skip
    was_taken: bool = False
    error: Raised | None = None
    kinds: tuple[str, ...] = ()


def with_its_witness(
    seen: Observation, log: str, notes: Notes, script: Reproducer, misses_hooks: bool
) -> Observation:
    entries: defaultdict[str, list[_Entry]] = defaultdict(list)
    for entry in lines_of(_Entry, log):
        entries[entry.file].append(entry)
    by_name: defaultdict[str, list[_Entry]] = defaultdict(list, {script.name: []})
    for path, found in entries.items():
        if (name := notes.clean(path).removeprefix("./")) in script.files:
            by_name[name] += found
    errors = [*_errors_that_ended_nothing(by_name, seen, notes.clean, script)]
    caught = [each.raised for each in errors if each.is_a_failure(seen.output)]
    handled = (each.as_handled() for each in errors if each.raised not in caught)
    files = {name: _coverage(name, found, script, misses_hooks) for name, found in by_name.items()}
    by_gravity = sorted(filter(None, handled), key=lambda each: each.how == "foreseen")
    witness = Witness(files=files, handled=tuple(by_gravity[:_MOST_ERRORS]))
    witness = with_its_texts(witness, seen, script, notes.muted())
    return seen.model_copy(update={"witness": witness, "caught": tuple(caught[:_MOST_ERRORS])})


def cannot_trace_hooks(stack: StackInfo, gpus: int) -> bool:
    """Autograd has threads of its own for GPUs, and before torch 1.6 for the CPU too."""
    python, torch = (
        [*map(int, re.findall(r"\d+", each)[:2])] for each in (stack.python, stack.torch)
    )
    return python < [3, 12] and (gpus > 0 or torch < [1, 6])


def _coverage(
    name: str, entries: Sequence[_Entry], script: Reproducer, misses_hooks: bool
) -> Coverage:
    steps: defaultdict[int, set[int | None]] = defaultdict(set)
    counts: dict[int, int] = {}
    for each in (each for each in entries if each.line):
        steps[each.line].add(each.step)
        counts[each.line] = min(each.steps, counts.get(each.line, each.steps))
    is_main = name == script.name or any(each.is_main for each in entries)
    if (tree := parsed(script.files[name])) is None:  # the stack's Python is newer than ours
        unrun = {line for each in entries for line in each.lines_with_steps} - steps.keys()
        return Coverage(
            ran=tuple((line, line) for line in sorted(steps)),
            unrun=tuple(
                Unrun(lines=(line, line), why="skipped" if is_main else "optional")
                for line in sorted(unrun)
            ),
        )
    taken = {each.optional_step for each in entries if each.was_taken}
    trace = Trace(
        steps.keys() - ({each.optional_step for each in entries} - taken),
        partial={line for line, count in counts.items() if len(steps[line] - {None}) < count},
        is_main=is_main,
        is_wanted_whole=not chosen_tests(script),
        misses_hooks=misses_hooks,
    )
    return coverage_of(tree, trace)


@dataclass(frozen=True)
class _Error:
    """One that was raised into the script's code, as the outermost of its frames saw it."""

    raised: Raised
    kinds: tuple[str, ...]
    script: Reproducer

    @cached_property
    def frames(self) -> list[tracebacks.Frame]:
        return tracebacks.frames(self.raised.traceback.rpartition("Traceback (most")[2])

    @cached_property
    def own_frames(self) -> list[tracebacks.Frame]:
        return [each for each in self.frames if each.file in self.script.files]

    @cached_property
    def handler(self) -> Handler | None:
        outermost = self.own_frames[0]
        return handler_at(self.script.files[outermost.file], outermost.line, self.kinds)

    @cached_property
    def statement(self) -> ast.stmt | None:
        """The script's innermost."""
        last = self.own_frames[-1]
        return next(reversed(statements_around(self.script.files[last.file], last.line)), None)

    @cached_property
    def _is_a_librarys(self) -> bool:
        """Its code ran and failed. To say that it lacks a name is no failure."""
        is_a_lookup = not {"ImportError", "AttributeError"}.isdisjoint(self.kinds)
        return not is_a_lookup and any(each.library_file for each in self.frames)

    def is_a_failure(self, output: str) -> bool:
        """The script itself seems to take it for one."""
        handler, words = self.handler, failures.headline(self.raised.message) or self.raised.type
        if handler and handler.demands_it and words not in output:
            return False
        reports = handler is not None and handler.reports
        if words in output and (reports or len(words) >= _DISTINCTIVE) and not self._only_steers():
            return True
        is_grave = not {"RuntimeError", "AssertionError"}.isdisjoint(self.kinds)
        return reports and handler is not None and handler.takes_any and is_grave

    def as_handled(self) -> Handled | None:
        """None for the errors that healthy Python raises and catches all the time."""
        handler, statement = self.handler, self.statement
        takes_any = handler is not None and handler.takes_any
        is_its_own = isinstance(statement, ast.Raise) and self.frames[-1] == self.own_frames[-1]
        is_reported = takes_any and handler and handler.reports and "ImportError" not in self.kinds
        is_idle = statement is not None and not work.does_work(statement)
        is_grave = is_its_own or is_reported or self._is_a_librarys or "RuntimeError" in self.kinds
        if self._only_steers() or (is_idle and not is_grave):
            return None
        is_by_design = (
            is_its_own and handler and not takes_any and "AssertionError" not in self.kinds
        )
        if is_by_design or (handler and handler.demands_it):
            return Handled(**dict(self.raised), how="foreseen")
        is_silent = handler is not None and not handler.reports
        return Handled(**dict(self.raised), how="silenced" if is_silent else "reported")

    def _only_steers(self) -> bool:
        if self.handler is None:
            ending = _ENDS_A_PROTOCOL.get(self.own_frames[0].function)
            message = "" if isinstance(self.statement, ast.Raise) else self.raised.message
            if ending and ending.match(f"{self.raised.type}: {message}"):
                return True
        elif self.handler.takes_any:
            return False
        if "KeyError" in self.kinds:
            return self.handler is not None and not self._is_a_librarys
        return any(map(_STEERING.fullmatch, self.kinds))


def _errors_that_ended_nothing(
    entries: dict[str, list[_Entry]],
    seen: Observation,
    clean: Callable[[str], str],
    script: Reproducer,
) -> Iterator[_Error]:
    """An error is noted in each frame that it passes, and the outermost tells what became of it."""
    outermost: dict[object, _Error] = {}
    for entry in (each for found in entries.values() for each in found):
        raised = entry.error and cleaned(entry.error, clean)
        if raised and (error := _Error(raised, entry.kinds, script)).own_frames:
            key = raised.type, raised.message, error.own_frames[-1]
            outermost[key] = max(outermost.get(key, error), error, key=lambda e: len(e.frames))
    ended = failures.errors_in(seen)
    for error in sorted(outermost.values(), key=lambda each: each.own_frames[-1].line):
        last, words = error.own_frames[-1], failures.headline(error.raised.message)
        surfaced = any(
            words in each.traceback + each.message and (last.file, last.line) in own_lines(each)
            for each in ended
        )
        if not surfaced and not (error.handler and error.handler.raises_again):
            yield error
