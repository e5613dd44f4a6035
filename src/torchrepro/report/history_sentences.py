"""A history in words: where the bug began, and where it ended."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from torchrepro.history.components import PYTHON
from torchrepro.history.history import History
from torchrepro.search.edges import Edges
from torchrepro.text import count_of, listed


def change_in_words(name: str, before: str, after: str) -> str:
    return f"{'Python' if name == PYTHON else name} going from {before} to {after}"


@dataclass(frozen=True)
class Sentences:
    history: History
    names: Mapping[int, str] = field(default_factory=dict)  # of the points not known by their label
    quoted: Callable[[str], str] = str  # for words that come from a run

    @property
    def whole(self) -> str:
        if not (stretches := self.history.stretches):
            return self._not_found()
        steps = [self._beginning(stretches[0])]
        for earlier, later in pairwise(stretches):
            steps.append(f"went away {self._between(earlier.last_bad, earlier.good_after)}")
            steps.append(f"came back {self._between(later.good_before, later.first_bad)}")
        subject = "The bug's trigger" if self.is_only_the_trigger else "The bug"
        ending, axis, last = self.ending, self.history.axis, stretches[-1].first_bad
        if last == len(axis.points) - 1 and last in self.names:  # too long a name to repeat
            ending = f"no later {axis.unit} was searched"
        return " ".join([f"{subject} {', '.join(steps)}, and {ending}.", *self._controls])

    @property
    def as_an_answer(self) -> str:
        """For a search, with all that a reader who quotes only this must know."""
        return " ".join(filter(None, [self.probably_no_bug, self.whole, self.not_probed]))

    @property
    def probably_no_bug(self) -> str:
        if not self.history.is_a_check_on_every_release:
            return ""
        return (
            "This is probably no bug in PyTorch: every release that gave a verdict, from "
            f"{self.spans}, refuses the script's input with this error."
        )

    @property
    def not_probed(self) -> str:
        history, axis = self.history, self.history.axis
        gaps = [
            [*group]
            for is_probed, group in groupby(range(len(axis.points)), history.results.__contains__)
            if not is_probed
        ]
        if not (gaps and history.stretches):
            return ""
        if axis.unit == "commit":
            return f"Not probed: {count_of(sum(map(len, gaps)), 'other commit')}."
        ends = (dict.fromkeys([gap[0], gap[-1]]) for gap in gaps)
        return f"Not probed: {', '.join(' to '.join(map(self.name, each)) for each in ends)}."

    @property
    def _controls(self) -> Iterator[str]:
        """A sentence for each edge that is not known to be the axis's own."""
        package = self.history.axis.package
        for (_, newer), found in self.history.attributions.items():
            changes = {name: change_in_words(name, *ends) for name, ends in found.others.items()}
            edge, every = f"The change at {self.name(newer)}", listed(changes.values() or [""])
            if found.is_of_the_others:
                which = changes.get(found.component or "", every)
                yield f"{edge} is not {package}'s: a control puts it down to {which}."
            elif found.component is None:
                yield f"{edge} may not be {package}'s: {every} could not be held still."

    @property
    def ending(self) -> str:
        """What follows "The bug", for a history that shows it."""
        history, last = self.history, self.history.stretches[-1]
        axis, after = history.axis, last.last_bad + 1
        if last.good_after is None:
            if history.lacks_the_api(after) and axis.are_neighbours(last.last_bad, after):
                return f"lasted until the API was removed, in {self.name(after)}"
            which = f"{axis.unit} searched" if after == len(axis.points) else "with a verdict"
            return f"is still there in {self.name(last.last_bad)}, the newest {which}"
        if dormant := [index for index in history.points_in("dormant") if index > last.last_bad]:
            return (
                f"raises nothing after {self.name(last.last_bad)}, though its cause is still in "
                f"{self.name(dormant[-1])}"
            )
        return f"was fixed {self._between(last.last_bad, last.good_after)}"

    @property
    def spans(self) -> str:
        """The points that have the bug, as in "1.0.0 to 1.13.1, and 2.1.0"."""
        ends = (dict.fromkeys([each.first_bad, each.last_bad]) for each in self.history.stretches)
        return ", and ".join(" to ".join(map(self.name, pair)) for pair in ends)

    @property
    def is_only_the_trigger(self) -> bool:
        """A precondition must not read as the fault itself."""
        return bool(self.history.stretches) and not self.history.points_in("reproduced")

    def name(self, index: int) -> str:
        return self.names.get(index) or self.history.label(index)

    def _beginning(self, first: Edges) -> str:
        history, axis, before = self.history, self.history.axis, first.first_bad - 1
        if first.good_before is not None:
            return (
                f"appeared {self._between(first.good_before, first.first_bad, f'{axis.package} ')}"
            )
        where = f"{axis.package} {self.name(first.first_bad)}"
        is_new = history.lacks_the_api(before) and axis.are_neighbours(before, first.first_bad)
        if axis.unit == "commit" and is_new:
            before_it = "no older commit that was tried can run the script"
            return f"arrived with the API, in {where} ({before_it})"
        which = f"{axis.unit} searched" if first.first_bad == 0 else "with a verdict"
        return f"was already there in {where}, the oldest {which}"

    def _between(self, older: int | None, newer: int | None, package: str = "") -> str:
        assert older is not None and newer is not None
        found = self.history.attributions.get((older, newer))
        if found and found.component != self.history.axis.package:
            return f"between the stacks of {self.name(older)} and {self.name(newer)}"
        if self.history.axis.are_neighbours(older, newer):
            return f"in {package}{self.name(newer)}"
        return f"after {package}{self.name(older)} and by {self.name(newer)}"

    def _not_found(self) -> str:
        history, axis, doubt = self.history, self.history.axis, self.history.doubt
        if history.bad is not None:
            where = f"{axis.package} {self.name(history.bad)}"
            if doubt:
                return f"{where} is inconclusive: {doubt}"
            runs = count_of(len(history.results[history.bad]), "run")
            return (
                f"The bug did not show on {where}, given as bad, in {runs}. Check --match and "
                "--gpus, or raise --repeat if it is rare."
            )
        probed = sorted(history.results)
        doubts = [history.deciding(index).judgement.doubt for index in probed]
        if doubt:
            count = doubts.count(doubt)
            which = "every one" if count == len(probed) else f"{count} of the {len(probed)}"
            alike = f"{which} failed alike: {self.quoted(doubt.sentence)}"
            return f"No {axis.unit} of {axis.package} gave a verdict; {alike}"
        if dormant := history.points_in("dormant"):
            span = f"{self.name(dormant[0])} to {self.name(dormant[-1])}"
            later = [index for index in history.points_in("absent") if index > dormant[-1]]
            gone = f", and is gone in {self.name(later[0])}" if later else ""
            return f"Nothing fails, but the cause is there from {axis.package} {span}{gone}."
        which = "" if len(probed) == len(axis.points) else " that was run,"
        unclear = len(doubts) - doubts.count(None)
        return (
            f"The bug did not show on any {axis.unit} of {axis.package}{which} from "
            f"{self.name(probed[0])} to {self.name(probed[-1])}"
            + (f"; {unclear} of {len(probed)} gave no verdict." if unclear else ".")
        )
