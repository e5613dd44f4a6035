"""The commit behind a change in Python, confirmed by running its files before and after it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from torchrepro.commits.commit import Commit
from torchrepro.commits.diffs import FileDiff, file_diffs
from torchrepro.commits.relatives import Relative, relatives_of
from torchrepro.commits.span import Span
from torchrepro.evidence.records import CommitInfo
from torchrepro.explain.hunks import hunks_between
from torchrepro.explain.lines import Lines
from torchrepro.explain.sides import Baseline, Sides
from torchrepro.explain.transplant import Transplant
from torchrepro.probing.prober import Prober, Result
from torchrepro.probing.request import Request
from torchrepro.stacks.checkouts import Checkout
from torchrepro.stacks.overlays import PARENTS, ChangedFiles, Overlay, overlay_of
from torchrepro.verdicts.judge import Verdict

_MOST_STATES = 40  # that are run
_MOST_OTHER_FILES = 8  # all the files of a larger commit break the import


@dataclass(frozen=True)
class Turn:
    """The verdict changes at this commit, from the older side's to the newer side's."""

    commit: Commit
    what: str  # was run as it was before and after it
    before: Result
    after: Result
    relatives: tuple[Relative, ...] = ()
    on: str = ""  # the side under it, unless it is the whole package


@dataclass(frozen=True)
class _Layout:
    """One way to run the code as a commit had it."""

    what: str
    side: Baseline
    overlay_at: Callable[[str], Overlay]
    is_whole: bool = False

    def request(self, overlay: Overlay) -> Request:
        stack = self.side.request.stack
        kept = stack.overlays[:-1] if self.is_whole else stack.overlays
        return self.side.request.on(replace(stack, overlays=(*kept, overlay)))


@dataclass
class CommitSearch:
    prober: Prober
    sides: Sides
    span: Span
    lines: Lines
    checkout: Checkout | None = None
    _verdicts: dict[tuple[str, str], Verdict] = field(default_factory=dict)
    _read: dict[tuple[str, ...], dict[Commit, list[FileDiff]]] = field(default_factory=dict)
    # Commits that only moved the code from other files, with the lines that they took from each.
    _moves: dict[Commit, dict[str, list[str]]] = field(default_factory=dict)

    @property
    def touching(self) -> list[Commit]:
        """Those that change the patch's lines, or the lines that those came from. Newest first."""
        moved = (line for move in self._moves.values() for lines in move.values() for line in lines)
        followed, found = self._lines_of_the_patch | _telling([*moved]), []
        for commit, diffs in self._diffs().items():
            for added, removed in (hunk for diff in diffs for hunk in diff.hunks):
                if followed & _telling([*added, *removed]):
                    followed |= _telling(removed)
                    found.append(commit)
        return [*dict.fromkeys(found)]

    def turns(self) -> Iterator[Turn]:
        """For each way of running old code, the last commit at which the verdict turns for good."""
        if self.checkout and len(self.span.commits) == 1:
            older, newer = self.sides.older.result, self.sides.newer.result
            yield self._with_relatives(Turn(self.span.commits[0], "the package", older, newer))
            return
        candidates, moves = self._candidates(), len(self._moves)
        for layout in self._layouts(candidates):
            if turn := self._last_turn(layout, candidates):
                yield self._with_relatives(turn)
            if len(self._moves) > moves:
                yield from self.turns()
                return

    @property
    def _lines_of_the_patch(self) -> set[str]:
        lines = self.lines.patch.split("\n")
        return _telling([each[1:] for each in lines if each[:1] in ("+", "-")])

    @property
    def _paths(self) -> list[str]:
        """The patch's files, as the repository may name them, and those that its code came from."""
        package, parents = (self.checkout.package, PARENTS) if self.checkout else ("torch", [""])
        own = [each for each in self.lines.files if re.match(rf"{package}(/|\.py$)", each)]
        earlier = (path for move in self._moves.values() for path in move)
        return [*dict.fromkeys([*(parent + each for parent in parents for each in own), *earlier])]

    def _diffs(self) -> dict[Commit, list[FileDiff]]:
        commits, paths = self.span.commits, tuple(self._paths)
        if paths not in self._read:
            patches = self.span.repository.patches(commits, paths) if paths else {}
            changing = (each for each in commits if each.hash in patches)
            self._read[paths] = {each: [*file_diffs(patches[each.hash])] for each in changing}
        return self._read[paths]

    def _candidates(self) -> list[Commit]:
        """Only a whole package is sure to have been so, so only then can any commit be believed."""
        found = dict.fromkeys([*self.touching, *(self._diffs() if self.checkout else ())])
        return [each for each in found if each in self.span.in_effect and each not in self._moves]

    def _layouts(self, candidates: Sequence[Commit]) -> Iterator[_Layout]:
        if checkout := self.checkout:
            yield _Layout(
                "the package",
                self.sides.newer,
                lambda sha: checkout.overlay(checkout.commit(sha)),
                is_whole=True,
            )
        elif candidates:
            states = {sha for each in candidates for sha in (each.hash, each.parent) if sha}
            files_at = self.span.repository.files_at(states, self._paths)
            for side in (self.sides.newer, self.sides.older):
                yield _Layout(
                    "the files", side, lambda sha: overlay_of("files of a commit", files_at(sha))
                )
            # A whole file of another day often needs more than these wheels have.
            for side in (self.sides.newer, self.sides.older):
                yield _Layout("the functions", side, self._definitions_over(side, files_at))

    def _definitions_over(
        self, side: Baseline, files_at: Callable[[str], dict[str, str]]
    ) -> Callable[[str], Overlay]:
        wanted = {each.definition for each in self.lines.mix}

        def overlay_at(sha: str) -> Overlay:
            then = side.tree.with_files(files_at(sha))
            pairs = [(side.tree.source(path), then.source(path)) for path in self._paths]
            taken = [
                each
                for now, old in pairs
                if now and old
                for each in hunks_between(now, old, wanted)
            ]
            nearby = [now.path for now, old in pairs if now and old]
            return overlay_of(
                "functions of a commit", Transplant(side.tree, then, taken, nearby).files
            )

        return overlay_at

    def _last_turn(self, layout: _Layout, candidates: Sequence[Commit]) -> Turn | None:
        old, new = (side.result.judgement.verdict for side in (self.sides.older, self.sides.newer))
        order = self.span.commits.index
        last_as_old = len(self.span.commits)  # the change that lasted came after this one
        for commit in candidates:
            if order(commit) >= last_as_old or not commit.parent:
                continue
            overlays = [layout.overlay_at(sha) for sha in (commit.hash, commit.parent)]
            if overlays[0].digest == overlays[1].digest:
                continue
            self.prober.expect(
                (layout.request(each), 0)
                for each in overlays
                if (layout.side.label, each.digest) not in self._verdicts
            )
            after, before = (self._verdict(layout, each) for each in overlays)
            if (before, after) == (old, new):
                if not layout.is_whole and (
                    move := self._move_by(commit, layout, overlays[1], old)
                ):
                    self._moves[commit] = move
                    return None
                return self._run_again(layout, commit, overlays, [new, old])
            if old in (before, after):
                last_as_old = order(commit) + (after != old)
        return None

    def _move_by(
        self, commit: Commit, layout: _Layout, before: Overlay, old: Verdict
    ) -> dict[str, list[str]]:
        """What it takes from other files, if that may be all that it does.

        The state before it was run without those files as they were, and so may never have been.
        """
        repository = self.span.repository
        diffs = [*file_diffs(repository.patches([commit], ["torch/*.py"]).get(commit.hash, ""))]
        added = _telling(
            [line for each in diffs if each.path in self._paths for line in each.added]
        )
        added &= self._lines_of_the_patch
        others = {each.path: each.removed for each in diffs if each.path not in self._paths}
        gone = {each.path: _telling(each.removed) - _telling(each.added) for each in diffs}
        statements = {each for each in added if not each.startswith(("import ", "from "))}
        copied = {path: lines for path, lines in others.items() if statements & gone[path]}
        tried = others if len(others) <= _MOST_OTHER_FILES else copied
        if not tried:
            return {}
        assert isinstance(before.lay_out, ChangedFiles)
        files = before.lay_out.files | repository.files_at([commit.parent], tried)(commit.parent)
        verdict = self._verdict(layout, overlay_of("files of a commit", files))
        return {} if verdict == old else copied if verdict == "inconclusive" else tried

    def _verdict(self, layout: _Layout, overlay: Overlay) -> Verdict:
        key = layout.side.label, overlay.digest
        if key not in self._verdicts and len(self._verdicts) < _MOST_STATES:
            self._verdicts[key] = self.prober.run(layout.request(overlay)).judgement.verdict
        return self._verdicts.get(key, "inconclusive")

    def _run_again(
        self,
        layout: _Layout,
        commit: Commit,
        overlays: Sequence[Overlay],
        expected: Sequence[Verdict],
    ) -> Turn | None:
        """These two runs name the commit, so that a lab's evidence can."""
        package = self.checkout.package if self.checkout else "torch"
        info = CommitInfo(
            package=package,
            sha=commit.hash,
            date=commit.date,
            title=commit.title,
            pull_request=commit.pull_request,
        )
        named = [
            replace(
                overlay,
                title=f"{layout.what} {when} {commit.short}",
                commit=info.model_copy(update={"before": when == "before"}),
            )
            for overlay, when in zip(overlays, ("after", "before"), strict=True)
        ]
        after, before = self.prober.run_all([(layout.request(each), 1) for each in named])
        if [after.judgement.verdict, before.judgement.verdict] != [*expected]:
            return None
        return Turn(
            commit, layout.what, before, after, on="" if layout.is_whole else layout.side.label
        )

    def _with_relatives(self, turn: Turn) -> Turn:
        paths = [
            each.path
            for each in self.span.repository.changes([turn.commit], self._paths)[turn.commit.hash]
        ]
        found = relatives_of(turn.commit, self.span, paths, self.touching)
        return replace(turn, relatives=tuple(found))


def _telling(lines: Sequence[str]) -> set[str]:
    """Lines such as `else:` and `)` stand in every file."""
    stripped = {each.strip() for each in lines}
    return {each for each in stripped if any(map(str.isalnum, each))} - {"else:", "try:", "pass"}
