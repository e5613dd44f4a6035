"""A lab's timeline, as its report shows it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from torchrepro.evidence.failures import failure
from torchrepro.evidence.records import Record
from torchrepro.evidence.tracebacks import frames
from torchrepro.history.history import History, State
from torchrepro.labs.manifest import Timeline
from torchrepro.report.history_sentences import Sentences
from torchrepro.report.markdown import code, plain
from torchrepro.report.picture import Lane
from torchrepro.stacks.axes import Point
from torchrepro.stacks.catalogue import releases

_SAME_ERROR = 32  # characters; what follows is mostly a line number or a size


@dataclass(frozen=True)
class ShownTimeline:
    timeline: Timeline
    history: History

    @cached_property
    def sentences(self) -> Sentences:
        """In markdown, in which a commit is a link."""
        commits = self.history.axis.points if self.timeline.package else ()
        return Sentences(self.history, dict(enumerate(map(self._commit, commits))), code)

    @property
    def records(self) -> list[Record]:
        return [record for runs in self.history.records_by_label.values() for record in runs]

    @property
    def reaches_the_newest(self) -> bool:
        last = self.history.stretches[-1].last_bad
        return self.history.label(last) == releases()[-1].version

    @property
    def outcomes(self) -> list[tuple[list[str], State, str]]:
        """Each run of points that ended alike: their labels, their state and the first's detail."""
        history = self.history

        def outcome(index: int) -> tuple[State, str]:
            state = history.state(index)
            return state, "" if state == "absent" else history.detail(index)[:_SAME_ERROR]

        groups = [list(run) for _, run in groupby(sorted(history.results), outcome)]
        return [
            (
                [plain(history.label(index)) for index in run],
                history.state(run[0]),
                history.detail(run[0]),
            )
            for run in groups
        ]

    @property
    def lines_at_arrival(self) -> tuple[str, list[str]] | None:
        """With no older commit to compare it to, the first one's own frames in the traceback."""
        first = next(iter(self.history.stretches), None) if self.timeline.package else None
        if not first or first.good_before is not None or first.first_bad == 0:
            return None
        record = self.history.record_at(first.first_bad)
        raised = failure(record.observation) if record else None
        lines = [
            f"{frame.library_file}:{frame.line} in {frame.function}"
            for frame in frames(raised.traceback if raised else "")
            if (frame.library_file or "").startswith(f"{self.timeline.package}/")
        ]
        return (self.sentences.name(first.first_bad), [*dict.fromkeys(lines)]) if lines else None

    @property
    def lane(self) -> Lane:
        points = enumerate(self.history.axis.points)
        states = {point.label: self.history.state(index) for index, point in points}
        return Lane(self.timeline.title.replace("`", ""), states)

    def _commit(self, point: Point) -> str:
        name, url = plain(point.label), self.timeline.commit_url
        link = f"[{name}]({url}{point.commit.sha})" if url and point.commit else name
        return f"commit {link} of {point.date}"
