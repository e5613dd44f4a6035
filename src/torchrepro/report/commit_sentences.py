"""What an explanation says of its call, its commit and its suspects, as text or as markdown."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torchrepro.commits.commit import Commit
from torchrepro.commits.places import PYTORCH
from torchrepro.evidence.failures import death
from torchrepro.evidence.records import Call, Value
from torchrepro.explain.explanation import Explanation
from torchrepro.explain.python_commit import Turn
from torchrepro.probing.prober import Result
from torchrepro.report.markdown import code, plain
from torchrepro.text import count_of, one_line

_MOST_CITING = 3
_RELATIONS = {
    "earlier landing": "It had landed before as {}.",
    "revert": "That was reverted by {}.",
    "reverted": "It reverts {}.",
    "cherry-pick": "It was cherry-picked as {}.",
    "original": "It is a cherry-pick of {}.",
}


def commit_in_markdown(sha: str, pull_request: int | None, title: str, *, linked: bool) -> str:
    """The pull request is no link, since GitHub would note a pasted comment on its page."""
    name = f"[{sha[:10]}]({PYTORCH}/commit/{sha})" if linked else code(sha[:10])
    return f"{name} ({f'pull request {pull_request}, ' * bool(pull_request)}{code(title)})"


@dataclass(frozen=True)
class CommitSentences:
    found: Explanation
    in_markdown: bool = False

    @property
    def headline(self) -> str:
        """For the lines that people quote."""
        found = self.found
        if found.commit:
            what = "fix" if found.is_a_fix else "cause"
            return f"The {what} is commit {self.name(found.commit.commit)}, confirmed."
        if found.suspects:
            first, count = self.name(found.suspects[0].commit), len(found.suspects)
            return f"The first of {count_of(count, 'suspect')}, not confirmed, is {first}."
        return ""

    @property
    def call(self) -> str:
        found = self.found
        if not (call := found.call):
            return found.why_no_call and f"No call is named: {self._plain(found.why_no_call)}"
        known_as = [
            self._code(each) for each in (call.bad.node, call.op) if each and each != call.bad.name
        ]
        details = f" ({', '.join(known_as)})" * bool(known_as)
        rounding = ", and only in its last digits" * call.only_in_rounding
        name, place = self._code(call.bad.name), self._code(call.bad.place)
        guess = " That it leads to the symptom is inferred." * call.is_inferred
        return f"The first call that differs is {name}{details}, at {place}{rounding}.{guess}"

    @property
    def outcomes(self) -> Iterator[str]:
        if call := self.found.call:
            labels = self.found.bad, self.found.good
            for label, each, run in zip(
                labels, (call.bad, call.good), self.found.baseline, strict=True
            ):
                yield f"On {self._plain(label)} {self._outcome(each, run)}."

    @property
    def commit(self) -> Iterator[str]:
        if turn := self.found.commit:
            on = f", on {self._plain(turn.on)}," * bool(turn.on)
            before, after = (each.judgement.verdict for each in (turn.before, turn.after))
            yield (
                f"{self.headline} With {turn.what} from just before it{on} the bug is {before}, "
                f"and from just after it {after}."
            )
            yield from self._relatives(turn)
        elif why := self.found.why_no_commit:
            # What git said may name the user's folders, so it stays out of a page.
            if self.in_markdown and not self.found.is_out_of_time:
                why = "the history could not be read."
            yield f"No commit is named: {one_line(why, 1000)}"

    @property
    def suspects(self) -> list[str]:
        return [
            f"{number}. {self.name(each.commit)}: {self._plain('; '.join(each.reasons))}."
            for number, each in enumerate(self.found.suspects, 1)
        ]

    @property
    def before_the_suspects(self) -> str:
        among = count_of(self.found.commits_between, "commit")
        return f"Suspects among the {among} between them. They are inferred, and none is confirmed:"

    @property
    def citing(self) -> list[str]:
        found = self.found.citing[:_MOST_CITING]
        return [f"Commit {self.name(each)} cites the issue." for each in found]

    def as_text(self) -> list[str]:
        suspects = [self.before_the_suspects, *(f"  {each}" for each in self.suspects)]
        lines = [" ".join([self.call, *self.outcomes]), " ".join(self.commit)]
        return [*filter(None, lines), *(suspects if self.suspects else ()), *self.citing]

    def name(self, commit: Commit) -> str:
        if self.in_markdown:
            return commit_in_markdown(
                commit.hash, commit.pull_request, commit.title, linked=self.found.is_in_pytorch
            )
        number = f"pull request {commit.pull_request}, " * bool(commit.pull_request)
        return f'{commit.short} ({number}"{one_line(commit.title)}")'

    def _relatives(self, turn: Turn) -> Iterator[str]:
        previous = None
        for each in turn.relatives:
            is_its_own = each.relation == "revert" and previous != "earlier landing"
            words = "It was later reverted by {}." if is_its_own else _RELATIONS[each.relation]
            yield words.format(self.name(each.commit))
            previous = each.relation
        if turn.commit.picked_from and "original" not in {each.relation for each in turn.relatives}:
            yield f"It is a cherry-pick of pull request {turn.commit.picked_from}."

    def _outcome(self, call: Call | None, run: Result) -> str:
        if call is None:
            return "no such call fails"
        if call.error:
            return f"it raises {self._code(one_line(call.error, 200).rstrip('.'))}"
        if call.outputs is None:
            seen = run.record.observation if run.record else None
            return (
                f"it ends in {self._plain(death(seen))}"
                if seen and seen.signal
                else "it does not return"
            )
        values = [self._value(each) for each in call.outputs[:2]]
        warning = (
            f" and warns {self._code(one_line(call.warnings[0], 200))}" if call.warnings else ""
        )
        return f"it gives {' and '.join(map(self._code, values)) or 'nothing'}{warning}"

    def _value(self, value: Value) -> str:
        is_shown = bool(value.shown and self.found.call and not self.found.call.is_private)
        strides = f" with strides {value.strides}" * bool(value.strides)
        return value.form + strides + f" [{value.shown}]" * is_shown

    @property
    def _plain(self) -> Callable[[str], str]:
        return plain if self.in_markdown else one_line

    @property
    def _code(self) -> Callable[[str], str]:
        return code if self.in_markdown else one_line
