"""What it means for a smaller script to have the same bug."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from torchrepro.diagnosis.one_side import signature_of
from torchrepro.evidence import failures
from torchrepro.evidence.records import Record
from torchrepro.probing.prober import Prober, Result
from torchrepro.probing.request import Request
from torchrepro.shrinking.drafts import Draft
from torchrepro.shrinking.reduction import feeding
from torchrepro.source.syntax import text_of
from torchrepro.stacks.spec import StackSpec
from torchrepro.verdicts.signatures import Place


@dataclass(frozen=True)
class Criterion:
    request: Request  # the whole script, on the bad stack
    record: Record  # in which it showed the bug
    good: StackSpec | None

    @cached_property
    def original(self) -> Draft:
        return Draft.of(self.request.script.files[self.request.script.name])

    def test(self, prober: Prober, draft: Draft, attempt: int = 0) -> list[Result] | None:
        """Its run on each side, if the bad one has the bug and the good one does not."""
        if (request := self.request_for(draft)) is None:
            return None
        results = [prober.run(request, attempt)]
        if results[0].judgement.verdict != "reproduced":
            return None
        if self.good:
            results.append(prober.run(request.on(self.good), attempt))
        return results if not self.good or results[1].judgement.verdict == "absent" else None

    def runs_for(self, drafts: Iterable[Draft], first_holds: bool) -> Iterator[tuple[Request, int]]:
        """What `test` runs if no draft has the bug, or only the first."""
        for at, request in enumerate(filter(None, map(self.request_for, drafts))):
            yield request, 0
            if self.good and first_holds and not at:
                yield request.on(self.good), 0

    def request_for(self, draft: Draft) -> Request | None:
        """None when the statement at which the bug shows is gone."""
        script = self.request.script
        if self._places[-1:] and not self._moved(self._places[-1], draft):
            return None
        moved = (self._moved(each, draft) for each in self._places)
        return replace(
            self.request,
            script=replace(script, files={**script.files, script.name: draft.source}),
            symptom=self.request.symptom.in_smaller_script(tuple(filter(None, moved))),
        )

    @cached_property
    def protected(self) -> set[int]:
        """With the faulty call removed, a later statement may well fail in the same words.

        A good release exposes that. Without one, what feeds that statement has to stay.
        """
        lines = [] if self.good else self._failing_lines()
        return feeding(self.original, lines) if lines else set()

    @cached_property
    def _places(self) -> tuple[Place, ...]:
        """The same words from another statement are another bug."""
        signature, seen = self.request.signature, self.record.observation
        error = failures.failure(seen)
        if self.request.symptom.name != "error" or not (error and signature.shown_in(error, seen)):
            return ()
        return signature.places or signature_of(self.request.script, self.record).places

    def _moved(self, place: Place, draft: Draft) -> Place | None:
        if place.file != self.request.script.name:
            return place
        lines = draft.lines_from(self.original, place.first, place.last)
        return Place(place.file, *lines) if lines else None

    def _failing_lines(self) -> list[int]:
        seen, script = self.record.observation, self.request.script
        nodes = [each for each in ast.walk(self.original.tree) if isinstance(each, ast.stmt)]
        simple = {each: ast.unparse(each) for each in nodes if not hasattr(each, "body")}
        if failures.has_crashed(seen):  # a bug whatever its input is
            return []
        if places := [each for each in self._places if each.file == script.name]:
            return [each.first for each in places]
        if seen.stall:
            lines = (each for each in nodes if seen.stall.place == f"{script.name}:{each.lineno}")
            return [each.body[0].lineno for each in lines if isinstance(each, ast.While)]
        if failures.failure(seen):
            return []
        prints = [node for node, text in simple.items() if re.match(r"print\(|sys\.exit\(", text)]
        worded = [
            node
            for node in prints
            if any(self.request.signature.found_in(text_of(each)) for each in ast.walk(node))
        ]
        return [node.lineno for node in worded or prints]
