"""Which changes to try: those in code that the script ran, nearest to the failure first."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from torchrepro.evidence import tracebacks
from torchrepro.evidence.failures import ending, failure
from torchrepro.evidence.records import Observation
from torchrepro.explain.hunks import WHOLE_FILE, Hunk, addition, hunks_between
from torchrepro.explain.sources import Function, Tree
from torchrepro.search.shrink import Levels

_TEST_RUNNER = re.compile(r"(_?pytest\w*|pluggy|py|iniconfig|expecttest|hypothesis|absl)[/.]")
_NEAR_FRAMES = 4
_MISSING_NAME = (
    r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'",
    r"module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'",
)


@dataclass(frozen=True)
class Candidates:
    files: list[str]  # that ran, and that both sides have
    in_functions: list[Hunk]  # that ran
    outside_functions: list[Hunk]  # constants, class headers and the like, in the same files


def near_the_failure(bad: Tree, good: Tree, on_bad: Observation) -> Candidates:
    """In the innermost functions of its traceback that differ. This needs no trace."""
    files: list[str] = []
    by_function: dict[tuple[str, str], list[Hunk]] = {}
    for path, line in _frames_of_the_failure(on_bad)[:_NEAR_FRAMES]:
        ours, theirs = bad.source(path), good.source(path)
        if ours and theirs and (definition := ours.definition_at(line)):
            files.append(path)
            hunks = hunks_between(ours, theirs, only={definition.key})
            by_function.setdefault((path, definition.key), hunks)
    hunks = [hunk for each in by_function.values() for hunk in each]
    return Candidates([*dict.fromkeys(files)], hunks, [])


def find_candidates(bad: Tree, good: Tree, on_bad: Observation, on_good: Observation) -> Candidates:
    frames = _frames_of_the_failure(on_bad)
    places = [(bad, path, line) for path, line in frames]
    for tree, seen in ((bad, on_bad), (good, on_good)):
        places += [(tree, path, line) for path, line in _back_from(frames, seen.executed)]
    # A test runner's code surrounds the failure, and has no part in it unless it raised it.
    raiser = _TEST_RUNNER.match(frames[0][0]) if frames else None
    rank: dict[tuple[str, str], int] = {}
    for tree, path, line in places:
        if (raiser or not _TEST_RUNNER.match(path)) and (source := tree.source(path)):
            differs = bad.source(path) != good.source(path)
            definition = source.definition_at(line) if differs else None
            rank.setdefault((path, definition.key if definition else WHOLE_FILE), len(rank))

    files, ran, outside = [], [], []
    for path in dict.fromkeys(path for path, _ in rank):
        ours, theirs = bad.source(path), good.source(path)
        if not ours or not theirs:
            continue
        files.append(path)
        for hunk in hunks_between(ours, theirs) if ours != theirs else ():
            definition = ours.definitions.get(hunk.definition) or theirs.definitions.get(
                hunk.definition
            )
            if (path, hunk.definition) in rank or definition is None:
                ran.append(hunk)
            elif not isinstance(definition.node, Function):
                outside.append(hunk)
    ran.sort(key=lambda hunk: rank.get((hunk.path, hunk.definition), len(rank)))
    return Candidates(files, [*_missing_names(bad, good, on_bad), *ran], outside)


def _frames_of_the_failure(seen: Observation) -> list[tuple[str, int]]:
    """In libraries, the innermost first. A chain's first error comes before those that wrap it."""
    if seen.crash:
        frames = tracebacks.frames(seen.crash.python)
    else:
        text = raised.traceback if (raised := failure(seen)) else seen.output
        chain = text.rpartition("\nDuring handling of the above")[2].split("\nThe above exception")
        frames = [frame for part in chain for frame in reversed(tracebacks.frames(part))]
    return [(frame.library_file, frame.line) for frame in frames if frame.library_file]


def _back_from(
    frames: Sequence[tuple[str, int]], executed: Sequence[tuple[str, int]]
) -> list[tuple[str, int]]:
    """What first ran after the failure only reported it, and so comes last."""
    path, line = frames[0] if frames else ("", 0)
    above = [
        (start, at) for at, (file, start) in enumerate(executed) if file == path and start <= line
    ]
    end = max(above)[1] + 1 if above else len(executed)
    return [*reversed(executed[:end]), *executed[end:]]


def _missing_names(bad: Tree, good: Tree, on_bad: Observation) -> Iterator[Hunk]:
    """A name that a module lacks runs no code, so no trace would find it."""
    for pattern in _MISSING_NAME:
        if found := re.search(pattern, ending(on_bad)):
            ours, theirs = bad.module(found["module"]), good.module(found["module"])
            if ours and theirs and ours.path == theirs.path:
                yield from (addition(each, ours, theirs) for each in theirs.binding(found["name"]))


def levels_of(hunks: Iterable[Hunk]) -> Levels[Hunk]:
    ordered = list(hunks)

    def grouped(key: Callable[[Hunk], Hashable]) -> list[frozenset[Hunk]]:
        groups: dict[Hashable, set[Hunk]] = {}
        for hunk in ordered:
            groups.setdefault(key(hunk), set()).add(hunk)
        return [frozenset(group) for group in groups.values()]

    return [
        grouped(lambda hunk: hunk.path),
        grouped(lambda hunk: (hunk.path, hunk.definition)),
        grouped(lambda hunk: hunk),
    ]
