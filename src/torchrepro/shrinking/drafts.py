"""A script in the course of being cut. Text is only removed, so what is left is its author's."""

import ast
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from torchrepro.quiet import PARSED, ignoring_warnings
from torchrepro.source.syntax import tree_of

_ADDED = -1  # the origin of a `pass` that fills an empty block
COMMAND = rb"torchrun|python|coding[:=]"  # a comment with these words says how a script is run
_LONE_COMMENTS = re.compile(rb"(?m)(?:\A|(?<=\n\n))(?:[ \t]*#(?!.*(?:%s)).*\n)+(?=\n|\Z)" % COMMAND)
_SPARE_LINES = re.compile(rb"\A\n+|(?<=:\n)\n+|(?<=\n\n)\n+|(?<=\n)\n+\Z")


@dataclass(frozen=True, order=True)
class Cut:
    start: int
    end: int
    filler: bytes = b""


Edit = Sequence[Cut]


@dataclass(frozen=True)
class Draft:
    source: bytes
    origins: Sequence[int]  # of each byte, its offset in the original

    @staticmethod
    def of(source: bytes) -> "Draft":
        return Draft(source, range(len(source)))

    @cached_property
    def tree(self) -> ast.Module:
        return tree_of(self.source)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer(b"\n", self.source))]

    @property
    def lines(self) -> int:
        return len(self.source.splitlines())

    @property
    def is_valid(self) -> bool:
        """Compiling finds more than parsing does, such as a `return` outside a function."""
        try:
            with ignoring_warnings(PARSED):
                compile(self.source, PARSED, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return False
        return bool(self.tree.body)

    def start_of_line(self, line: int) -> int:
        starts = self._line_starts
        return starts[line - 1] if line <= len(starts) else len(self.source)

    def span(self, node: ast.AST) -> tuple[int, int]:
        """With its decorators."""
        at = vars(node)
        start = self.start_of_line(at["lineno"]) + at["col_offset"]
        for decorator in at.get("decorator_list", ())[:1]:
            start = self.source.rindex(b"@", 0, self.span(decorator)[0])
        return start, self.start_of_line(at["end_lineno"]) + at["end_col_offset"]

    def after(self, edit: Edit) -> "Draft":
        source, origins, position = bytearray(), list[int](), 0
        for cut in [*sorted(edit), Cut(len(self.source), len(self.source))]:
            source += self.source[position : cut.start] + cut.filler
            origins += [*self.origins[position : cut.start], *[_ADDED] * len(cut.filler)]
            position = max(position, cut.end)
        return Draft(bytes(source), origins)

    def tidied(self) -> "Draft":
        """Without the blank lines and the comments that removed code has left behind."""
        tidy = self
        for litter in (_LONE_COMMENTS, _SPARE_LINES):
            tidy = tidy.after([Cut(*found.span()) for found in litter.finditer(tidy.source)])
        is_the_same = tidy.source == self.source or ast.dump(tidy.tree) == ast.dump(self.tree)
        return tidy if is_the_same else self

    def name_of(self, edit: Edit) -> tuple[int, ...]:
        """One that is the same in every draft which offers this edit."""
        cuts = (cut for cut in edit if cut.end > cut.start)
        return tuple(self.origins[at] for cut in cuts for at in (cut.start, cut.end - 1))

    def lines_from(self, original: "Draft", first: int, last: int) -> tuple[int, int] | None:
        """Where the code on some lines of the original is now, if any of it is left."""
        low, high = original.start_of_line(first), original.start_of_line(last + 1)
        kept = [(origin, at) for at, origin in enumerate(self.origins) if origin != _ADDED]
        within = kept[bisect_left(kept, (low, 0)) : bisect_left(kept, (high, 0))]
        visible = [at for _, at in within if not self.source[at : at + 1].isspace()]
        if not visible:
            return None
        starts = self._line_starts
        return bisect_right(starts, visible[0]), bisect_right(starts, visible[-1])
