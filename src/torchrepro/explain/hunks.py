"""The differences between two versions of a file, as hunks that apply in either direction."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from torchrepro.explain.sources import Definition, Import, Source

WHOLE_FILE = "(file)"


@dataclass(frozen=True)
class Hunk:
    """These lines of the base correspond to those of the donor. Either range may be empty."""

    path: str
    definition: str
    base: range
    donor: range

    def reversed(self) -> "Hunk":
        return Hunk(self.path, self.definition, self.donor, self.base)

    @property
    def reference(self) -> str:
        first, last = self.base.start + 1, self.base.stop
        return f"{self.path}:{first}{f'-{last}' if last > first else ''} in {self.definition}"


def hunks_between(base: Source, donor: Source, only: Collection[str] | None = None) -> list[Hunk]:
    """Matched definition by definition, so moved code, docstrings and comments make no hunks.

    Imports, and what only one side has at its top level, are left for `transplant` to bring.
    """
    if base.tree is None or donor.tree is None:
        return list(_changed_lines(base, donor, WHOLE_FILE, _all(base), _all(donor)))
    hunks: list[Hunk] = []
    for key, ours in base.definitions.items():
        theirs = donor.definitions.get(key)
        if (only and key not in only) or (theirs and type(theirs.node) is not type(ours.node)):
            continue
        if theirs and not isinstance(ours.node, Import):
            for here, there in zip(ours.own_parts, theirs.own_parts, strict=True):
                hunks += _changed_lines(base, donor, key, here, there)
    hunks += [*_one_sided(base, donor), *(hunk.reversed() for hunk in _one_sided(donor, base))]
    return [each for each in hunks if not only or each.definition in only]


def addition(definition: Definition, base: Source, donor: Source) -> Hunk:
    """Puts a donor's definition after the nearest earlier sibling that the base has too."""
    siblings = [each for each in donor.definitions.values() if each.parent == definition.parent]
    earlier = [each for each in siblings if each.lines.stop <= definition.lines.start]
    shared = [base.definitions[each.key] for each in earlier if each.key in base.definitions]
    ours = [each for each in base.definitions.values() if each.parent == definition.parent]
    if shared:
        line = shared[-1].lines.stop
    elif ours:
        line = ours[0].lines.start
    else:
        line = (
            base.definitions[definition.parent].lines.stop if definition.parent else len(base.lines)
        )
    start = definition.lines.start
    while start and not donor.lines[start - 1].strip():  # with the blank lines above it
        start -= 1
    return Hunk(base.path, definition.key, range(line, line), range(start, definition.lines.stop))


def _one_sided(base: Source, donor: Source) -> Iterator[Hunk]:
    """What acts just by being there: a class's member, or a statement that binds no name."""
    for key, theirs in donor.definitions.items():
        if key not in base.definitions and not isinstance(theirs.node, Import):
            in_shared_class = theirs.parent in base.definitions
            if in_shared_class or (not theirs.parent and not theirs.names):
                yield addition(theirs, base, donor)


def _changed_lines(
    base: Source, donor: Source, key: str, here: range, there: range
) -> Iterator[Hunk]:
    ours, theirs = base.lines[here.start : here.stop], donor.lines[there.start : there.stop]
    if ours == theirs:
        return
    for kind, a, b, c, d in SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
        pairs = [(here[a:b], there[c:d])]
        if b - a == d - c:
            pairs = [(here[a + i : a + i + 1], there[c + i : c + i + 1]) for i in range(b - a)]
        for old, new in pairs if kind != "equal" else ():
            if _code(base, old) != _code(donor, new):
                yield Hunk(base.path, key, old, new)


def _code(source: Source, lines: range) -> list[str]:
    text = (source.lines[index].rstrip() for index in lines)
    return [line for line in text if line and not line.lstrip().startswith("#")]


def _all(source: Source) -> range:
    return range(len(source.lines))
