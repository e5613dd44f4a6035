"""What the watchers of a compared run noted, as parts of an observation."""

import ast
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache

from pydantic import FiniteFloat

from torchrepro.evidence.records import Cost, Data, Printed, Stall, Standing
from torchrepro.evidence.redaction import without_pythons_folder
from torchrepro.evidence.tracebacks import frames
from torchrepro.probing.notes import lines_of
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.source.syntax import statements_around
from torchrepro.text import one_line

Clean = Callable[[str], str]
_THREAD = re.compile(r"^(?:Current thread|Thread) 0x.*\n", re.MULTILINE)
_LOG_LIMIT = 1024 * 1024  # the supervisor reads no more


class _Print(Data):
    file: str
    line: int
    text: str
    by: str


class _Process(Data):
    started: FiniteFloat
    ended: FiniteFloat
    imports: list[tuple[FiniteFloat, FiniteFloat]]
    forked: bool
    cpu: FiniteFloat
    waited: FiniteFloat
    memory: int
    cuda: int
    rest: str
    draws: str


def watched_parts(printed: str, costs: str, clean: Clean, script: Reproducer) -> dict[str, object]:
    """By their names in an observation."""
    prints, processes = list(lines_of(_Print, printed)), list(lines_of(_Process, costs))
    rest = "unknown" if len(printed) >= _LOG_LIMIT else "".join(each.rest for each in processes)
    return {
        "printed": _printed(prints, clean, script),
        "printed_rest": clean(rest),
        "draws": clean(" ".join(sorted(filter(None, (each.draws for each in processes))))),
        "cost": _cost(processes) if processes else None,
        "imported_torch": '{"imported": true}' in costs,
    }


def cleaned_stall(stall: Stall, clean: Clean, script: Reproducer) -> Stall:
    processes = tuple(
        Standing(
            command=clean(without_pythons_folder(each.command)),
            stacks=_THREAD.sub("Thread, innermost call first:\n", clean(each.stacks)).strip(),
        )
        for each in stall.processes
    )
    # Python lists the main thread last, and the first process is the script or its launcher.
    threads = [frames(text) for each in processes for text in each.stacks.split("\n\n")[::-1]]
    files = script.files
    stack = next((each for each in threads if any(frame.file in files for frame in each)), None)
    own = [(frame.file, frame.line) for frame in stack or () if frame.file in files]
    loops = [(file, start) for file, line in own if (start := _loop_around(files[file], line))]
    place = statement = ""
    if own:
        file, line = loops[-1] if loops else own[0]
        start, statement = _statement(files[file], line)
        place = f"{file}:{start}"
    innermost = next(iter(stack or next(filter(None, threads), [])), None)
    within = ""
    if innermost and innermost.file not in files:
        within = f"{innermost.function} ({innermost.library_file or innermost.file})"
    return stall.model_copy(
        update={"processes": processes, "place": place, "statement": statement, "within": within}
    )


def _printed(prints: list[_Print], clean: Clean, script: Reproducer) -> tuple[Printed, ...]:
    """Together by statement. Where several threads or ranks share one, their order is chance."""
    groups: dict[str, list[_Print]] = {}
    places: dict[str, str] = {}
    names = {file: clean(file) for file in {each.file for each in prints}}
    for each in prints:
        file = names[each.file]
        start, code = _statement(script.files.get(file, b""), each.line)
        groups.setdefault(code, []).append(each)
        places.setdefault(code, f"{file}:{start}")
    found = []
    for code, group in groups.items():
        texts = [clean(each.text).rstrip("\n") for each in group]
        shared = len({each.by for each in group}) > 1
        found.append(
            Printed(place=places[code], code=code, texts=tuple(sorted(texts) if shared else texts))
        )
    return tuple(found)


@lru_cache(maxsize=1024)
def _statement(source: bytes, line: int) -> tuple[int, str]:
    """Its first line, and its code however that is laid out; of a block, only the heading."""
    for node in reversed(statements_around(source, line)):
        with suppress(RecursionError):
            return node.lineno, one_line(ast.unparse(node).partition("\n")[0], 500)
    return line, f"line {line}"


def _loop_around(source: bytes, line: int) -> int | None:
    """A script that goes round a loop is caught at another of its lines each time."""
    around = statements_around(source, line)
    return next((each.lineno for each in around if isinstance(each, ast.For | ast.While)), None)


def _cost(processes: list[_Process]) -> Cost:
    first = min(processes, key=lambda each: each.started)
    idle = [span for each in processes for span in each.imports]
    for child in (each for each in processes if each is not first and not each.forked):
        # Python's own start and end cannot be timed from within. They take less than its imports.
        importing = sum(end - start for start, end in child.imports)
        idle += [(child.started - importing, child.started), (child.ended, child.ended + importing)]
    wall = first.ended - first.started - _covered(idle, first.started, first.ended)
    unhindered = wall - sum(each.waited for each in processes)
    return Cost(
        seconds=round(max(unhindered, *(each.cpu for each in processes), 0), 4),
        wall_seconds=round(wall, 4),
        memory=max(each.memory for each in processes),
        cuda_memory=max(each.cuda for each in processes),
    )


def _covered(spans: Iterable[tuple[float, float]], start: float, end: float) -> float:
    total = 0.0
    for low, high in sorted(spans):
        total += max(min(high, end) - max(low, start), 0)
        start = max(start, high)
    return total
