"""The whole experiment on one edge: the call, the lines, and the commit or its suspects."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from torchrepro.commits.commit import Commit
from torchrepro.commits.ranking import MOST_SUSPECTS, Suspect, ranked
from torchrepro.commits.span import Span
from torchrepro.errors import UnavailableError
from torchrepro.explain.clues import clues_from
from torchrepro.explain.differing_call import DifferingCall, NoCallError, find_differing_call
from torchrepro.explain.lines import Lines, find_lines
from torchrepro.explain.python_commit import CommitSearch, Turn
from torchrepro.explain.sides import Sides, established
from torchrepro.explain.upstream import Upstream, differ_in_torch
from torchrepro.probing.prober import Prober, Result, TimeSpentError
from torchrepro.probing.request import Request
from torchrepro.runners.protocol import RunnerError
from torchrepro.stacks.axes import Axis

_LIKELY_PROBES = 25


@dataclass
class Explanation:
    """What has been found so far."""

    good: str
    bad: str
    is_a_fix: bool
    baseline: tuple[Result, Result]  # the bad side and the good side, unchanged
    lines: Lines = field(default_factory=Lines)
    call: DifferingCall | None = None
    commit: Turn | None = None  # only a confirmed one
    suspects: list[Suspect] = field(default_factory=list)
    citing: list[Commit] = field(default_factory=list)  # the report's issue
    commits_between: int = 0
    is_in_pytorch: bool = True  # so its commits and pull requests have addresses
    why_no_call: str = ""
    why_no_commit: str = ""
    is_out_of_time: bool = False
    caused_by: str = ""  # Python or a package, where a control has shown that


def explain(
    prober: Prober,
    request: Request,
    axis: Axis,
    edge: tuple[int, int],
    upstream: Upstream,
    budget: int | None = None,
    other_cause: Callable[[Explanation], str] | None = None,
) -> Explanation:
    """`edge` is the good point and the bad one. What is found in the prober's time is kept.

    `other_cause` names Python or a package as the cause, for an edge that has had no control yet.
    """
    labels = " and ".join(axis.points[at].label for at in sorted(edge))
    prober.pace.begin(f"Explaining the edge between {labels}", _LIKELY_PROBES)
    with established(prober, request, axis, *edge) as sides:
        found = Explanation(
            sides.good.label, sides.bad.label, sides.is_a_fix, (sides.bad.result, sides.good.result)
        )
        found.is_in_pytorch = upstream.checkout is None
        if differ_in_torch(sides):
            with _noting_why(found, "why_no_call"):
                found.call = find_differing_call(prober, sides)
        if other_cause and not found.call and _differ_in_python(sides):
            # Nothing points to torch, and a control costs less than a search of its lines.
            found.caused_by, other_cause = other_cause(found), None
            if found.caused_by:
                return found
        found.lines = find_lines(prober, sides, budget, found.call.traces if found.call else ())
        found.is_out_of_time |= found.lines.ran_out_of == "time"
        with _noting_why(found, "why_no_commit"):
            if span := upstream.span(sides, prober.store):
                _name_commits(prober, sides, span, upstream, found)
    if other_cause and not found.lines.forward:
        found.caused_by = other_cause(found)
    if found.caused_by:
        found.suspects = []
    return found


def _differ_in_python(sides: Sides) -> bool:
    return sides.bad.record.setup.stack.python != sides.good.record.setup.stack.python


@contextmanager
def _noting_why(found: Explanation, reason: str) -> Iterator[None]:
    try:
        yield
    except RunnerError:
        raise
    except TimeSpentError:
        found.is_out_of_time = True
        setattr(found, reason, "the time ran out.")
    except (NoCallError, UnavailableError) as error:
        setattr(found, reason, f"{str(error).rstrip('.')}.")


def _name_commits(
    prober: Prober, sides: Sides, span: Span, upstream: Upstream, found: Explanation
) -> None:
    found.commits_between = len(span.commits)
    if upstream.issue:
        found.citing = [each for each in reversed(span.commits) if each.cites(upstream.issue)]
    if found.lines.forward or upstream.checkout:
        _search_the_python(CommitSearch(prober, sides, span, found.lines, upstream.checkout), found)
    if not (found.commit or found.lines.confirmed or upstream.checkout):
        prober.progress.note(f"Ranking the {len(span.commits)} commits between them ...")
        compiled = ranked(span, clues_from(prober, sides, found.call))
        # Lines that hold one way only may just avoid the compiled code that changed.
        in_python = {each.commit: each for each in found.suspects[:2]}
        others = (each for each in compiled if each.commit not in in_python)
        found.suspects = [*in_python.values(), *others][:MOST_SUSPECTS]


def _search_the_python(search: CommitSearch, found: Explanation) -> None:
    standing = [each for each in search.touching if each in search.span.in_effect]
    reason = "it changes lines of the patch"
    found.suspects = [Suspect(each, (reason,)) for each in standing[:MOST_SUSPECTS]]
    turns: list[Turn] = []
    for turn in search.turns():
        # On one wheel alone, a commit may turn the verdict by leading around compiled code.
        is_on_both = any(each.commit == turn.commit and each.on != turn.on for each in turns)
        if found.lines.confirmed or not turn.on or is_on_both:
            found.commit, found.suspects = turn, []
            return
        turns.append(turn)
        first = Suspect(
            turns[0].commit, (f"on {turns[0].on} alone, the verdict turns at it", reason)
        )
        found.suspects = [first, *(each for each in found.suspects if each.commit != first.commit)]
