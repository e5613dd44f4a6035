"""Which of a report's blocks are steps of one script, and joining them."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from textwrap import indent

from torchrepro.issues import phrases
from torchrepro.issues.passages import Passage
from torchrepro.issues.snippets import Snippet
from torchrepro.issues.versions import mentions_in
from torchrepro.source.names import (
    USUAL_IMPORTS,
    defined_at_the_top,
    undefined_names,
    used_names,
)
from torchrepro.source.references import references
from torchrepro.source.syntax import tree_of

_FILE_NAME = re.compile(r"\b(\w+)\.py\b")
_OWN_RANK = re.compile(r"init_process_group\([^)]*\brank ?= ?(\d)\b")
_AN_ASIDE = re.compile(r"addition|context|cause|analysis|environment|version|expected", re.I)
_LIBRARY_SOURCE = re.compile(r"\btorch/\S+\.py|source code|generated (code|kernel)|the graph", re.I)


@dataclass(frozen=True, eq=False)
class Piece:
    position: int  # among the passages
    passage: Passage
    snippet: Snippet
    number: int = 0  # among the blocks of its post

    @cached_property
    def code(self) -> str:
        return self.snippet.code

    @cached_property
    def body(self) -> list[ast.stmt]:
        return tree_of(self.code).body

    @cached_property
    def defines(self) -> set[str]:
        return set[str]().union(*map(defined_at_the_top, self.body))

    @cached_property
    def lacks(self) -> set[str]:
        return {*undefined_names(self.code)} - USUAL_IMPORTS.keys()

    @cached_property
    def modules(self) -> set[str]:
        return {name.partition(".")[0] for name in references(self.code.encode()).modules}

    @cached_property
    def file_names(self) -> set[str]:
        opening = self.code.partition("\n")[0]
        places = [phrases.last_words(self.passage), opening if opening.startswith("#") else ""]
        return {*_FILE_NAME.findall(" ".join(places))}

    @property
    def only_prepares(self) -> bool:
        declares = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef
        return all(isinstance(node, declares) for node in self.body)

    @property
    def is_an_aside(self) -> bool:
        return bool(_AN_ASIDE.search(self.passage.heading))

    @cached_property
    def objection(self) -> str:
        """Why it may be no part of the bug's script."""
        if phrases.is_a_cure(self.passage):
            return "a workaround"
        has_no_home = {"self", "ctx"} & self.lacks or any(
            isinstance(node, ast.Return) for node in self.body
        )
        if has_no_home or (self.lacks and _LIBRARY_SOURCE.search(self.passage.lead)):
            return "quoted source"
        shows_a_failure = re.search(r"Error\b|core dumped", self.snippet.output)
        on_a_release = any(mentions_in(phrases.last_words(self.passage)))  # and fails on another
        if phrases.is_said_to_work(self.passage) and not (shows_a_failure or on_a_release):
            return "said to work"
        if phrases.is_a_wish("", self.passage.heading) and phrases.stance(self.passage.lead) >= 0:
            return "what was expected"
        if (
            "numpy" in self.modules
            and not re.search(r"torch|\b(nn|F)\.", self.code)
            and not self.lacks
        ):
            return "what was expected" if self.body[1:] and not self.only_prepares else ""
        return ""


def one_for_each_rank(pieces: Sequence[Piece]) -> list[Piece]:
    """Blocks that are meant to be started side by side, each with its rank written out."""
    found = [(each, _OWN_RANK.findall(each.code)) for each in pieces if not each.objection]
    ranks = [(each, int(rank[0])) for each, rank in found if len(rank) == 1]
    is_a_group = len(ranks) > 1 and [rank for _, rank in ranks] == [*range(len(ranks))]
    return [each for each, _ in ranks] if is_a_group else []


def launching(ranks: Sequence[Piece]) -> str:
    parts = [f"# torchrun --nproc_per_node={len(ranks)} bug.py\nimport os"]
    for rank, piece in enumerate(ranks):
        parts.append(f'if os.environ["RANK"] == "{rank}":\n{indent(piece.code, "    ")}')
    return "\n\n".join(parts)


def chains(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """Runs of blocks that are steps of one script. A doubtful block stands alone."""
    chains: list[list[Piece]] = []
    steps: list[Piece] = []
    for piece in pieces:
        if piece.objection or piece.snippet.broken:
            chains.append([piece])
        elif steps and _goes_on(steps, piece):
            steps.append(piece)
        else:
            chains.append(steps := [piece])
    return chains


def _goes_on(steps: Sequence[Piece], piece: Piece) -> bool:
    defined = set[str]().union(*(each.defines for each in steps))
    is_unfinished = all(each.only_prepares for each in steps)
    if len({(each.passage.post, each.passage.is_block) for each in (steps[-1], piece)}) > 1:
        return False
    if any(re.search(r"Error\b", each.snippet.output) for each in steps):
        return False  # the script has ended there
    if piece.lacks:
        is_an_aside = piece.is_an_aside and not is_unfinished
        is_elsewhere = piece.passage.heading != steps[-1].passage.heading
        # What the steps lack themselves does not set a later block apart from them.
        return piece.lacks <= defined.union(*(each.lacks for each in steps)) and not (
            is_an_aside and is_elsewhere
        )
    written = set[str]().union(*(references(each.code.encode()).outputs for each in steps))
    if written & references(piece.code.encode()).strings - references(piece.code.encode()).outputs:
        return True
    own = {name for name in piece.defines & defined if name not in USUAL_IMPORTS}
    starts_anew = "torch" in piece.modules and any("torch" in each.modules for each in steps)
    is_a_step = piece.passage.heading == steps[-1].passage.heading and not starts_anew
    return not own and (is_unfinished or is_a_step)


def completed(code: str, chain: Sequence[Piece], pieces: Sequence[Piece]) -> str:
    """With the statements of other blocks that define what it lacks, from the nearest first."""
    pieces = [each for each in pieces if each.passage.is_block or not chain[0].passage.is_block]
    earlier = [each for each in reversed(pieces) if each.position < chain[0].position]
    later = [each for each in pieces if each.position > chain[0].position and each not in chain]
    lacking = {*undefined_names(code)}
    for other in [*earlier, *later]:
        if wanted := lacking & other.defines:
            code = f"{_defining(other, wanted)}\n{code}"
            lacking = {*undefined_names(code)}
    return code


def _defining(piece: Piece, names: set[str]) -> str:
    """The statements that make these names or change them in place, and what those need."""
    lines, wanted, kept = piece.code.split("\n"), set(names), list[str]()
    for node in reversed(piece.body):
        changed = re.match(r"\w+(?=[.[])", ast.unparse(node))
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        is_changed = changed and changed[0] in wanted and changed[0] not in USUAL_IMPORTS
        if defined_at_the_top(node) & wanted or is_changed or is_import:
            wanted |= used_names(node)
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
            kept.insert(0, "\n".join(lines[first - 1 : node.end_lineno]))
    return "\n".join(dict.fromkeys(kept)) + "\n"
