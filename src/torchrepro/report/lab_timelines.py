"""A lab's timelines in words and as a table."""

from dataclasses import dataclass
from itertools import groupby

from torchrepro.labs.manifest import Timeline
from torchrepro.labs.timelines import Point
from torchrepro.report.markdown import code, prose, table
from torchrepro.report.picture import Lane
from torchrepro.report.setups import modes_used
from torchrepro.stacks.catalogue import releases

_PRESENT = ("reproduced", "precondition")
_WORDS = {"precondition": "precondition seen", "dormant": "no error, cause still there"}


@dataclass(frozen=True)
class Measured:
    timeline: Timeline
    points: list[Point]

    @property
    def probed(self) -> list[Point]:
        return [point for point in self.points if point.record]

    @property
    def _present(self) -> list[int]:
        return [index for index, point in enumerate(self.probed) if point.state in _PRESENT]

    @property
    def _subject(self) -> str:
        """A precondition must not read as the fault itself."""
        raised = any(point.state == "reproduced" for point in self.probed)
        return "" if raised else "precondition only: "

    @property
    def appeared(self) -> str:
        if not self._present:
            if dormant := [p.release.version for p in self.probed if p.state == "dormant"]:
                return f"no error, but the cause is there from {dormant[0]} to {dormant[-1]}"
            return "not seen on any release that was run"
        first = self.probed[self._present[0]].release.version
        before = [p for p in self.probed[: self._present[0]] if p.state in ("absent", "dormant")]
        if before:
            return f"{self._subject}after {before[-1].release.version}, by {first}"
        return f"{self._subject}by {first}, the oldest release with a verdict"

    @property
    def fixed(self) -> str:
        if not self._present:
            clear = [point.release.version for point in self.probed if point.state == "absent"]
            return f"absent from {clear[0]} to {clear[-1]}" if clear else "not known"
        last = self.probed[self._present[-1]].release.version
        later = [p for p in self.probed[self._present[-1] + 1 :] if p.state != "inconclusive"]
        if not later:
            if last == releases()[-1].version:
                return f"{self._subject}never, and still there in {last}"
            return f"{self._subject}still there in {last}, the newest release with a verdict"
        if dormant := [point for point in later if point.state == "dormant"]:
            return (
                f"no error after {last}, but the cause is still there in "
                f"{dormant[-1].release.version}"
            )
        return f"{self._subject}after {last}, by {later[0].release.version}"

    def lane(self, title: str | None = None) -> Lane:
        states = {point.release.version: point.state for point in self.points}
        return Lane(title or self.timeline.title.replace("`", ""), states)


def summary_table(timelines: list[Measured]) -> str:
    rows = [
        (prose(each.timeline.title), each.appeared, each.fixed) for each in timelines if each.probed
    ]
    return table(("Timeline", "Appeared", "Fixed"), rows)


def releases_table(timelines: list[Measured]) -> str:
    rows = []
    for each in timelines:
        title = prose(each.timeline.title)
        for (state, _), group in groupby(each.probed, key=lambda p: (p.state, _wording(p))):
            points = list(group)
            rows.append(
                (
                    title,
                    ", ".join(point.release.version for point in points),
                    _WORDS.get(state, state),
                    "" if state == "absent" else code(points[0].reason[:160]),
                    modes_used(point.record for point in points if point.record),
                )
            )
            title = ""
    return table(("Timeline", "Releases run", "Outcome", "Words, on the first", "How"), rows)


def _wording(point: Point) -> str:
    return point.reason[:32]
