"""What an edge belongs to. Python and packages change along an axis too, so they are held still."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from torchrepro.diagnosis.sides import RunSource
from torchrepro.evidence.records import Record
from torchrepro.history.history import Attribution, History
from torchrepro.issues.issue import FOLLOWS_TORCH
from torchrepro.probing.request import Request
from torchrepro.search.edges import flake_rate, runs_to_trust_absence
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.extras import requirement_name
from torchrepro.stacks.locks import torch_lock
from torchrepro.stacks.spec import StackSpec
from torchrepro.text import listed, one_line
from torchrepro.verdicts.judge import Verdict

PYTHON, APEX = "python", "apex"
_TRIES_TO_TURN = 3


@dataclass(frozen=True)
class End:
    """One side of an edge."""

    stack: StackSpec
    record: Record
    verdict: Verdict
    tries: int = 1  # how many runs must lack the bug for it to be absent


def attribute_edges(source: RunSource, history: History) -> None:
    """Each edge is entered as it is settled, so that a caller whose time runs out keeps it."""
    tries = runs_to_trust_absence(history.samples) if flake_rate(history.samples) else 1
    for edge in history.edges:
        older, newer = (
            End(
                history.axis.points[at].stack, record, history.deciding(at).judgement.verdict, tries
            )
            for at in edge
            if (record := history.record_at(at))
        )
        if older.verdict != newer.verdict:  # a lab's trigger can come and go with no verdict
            moving = history.axis.package
            history.attributions[edge] = attribution(source, history.request, older, newer, moving)


def attribution(
    source: RunSource, request: Request, older: End, newer: End, moving: str
) -> Attribution:
    """One end gets the other's Python and packages. If its verdict stays, `moving` is to blame."""
    before, after = (_versions(each, request) for each in (older, newer))
    changes = {
        name: (before[name], after[name])
        for name in before
        if name != moving and after.get(name, before[name]) != before[name]
    }
    if not changes:
        return Attribution(moving, changes)
    source.say_once(f"{listed(changes)} changed too. Running a control that holds that still.")
    for base, donor, versions in ((older, newer, after), (newer, older, before)):
        control = _Control(source, request, base, versions)
        verdict = control.verdict_with([*changes])
        if verdict == base.verdict:
            return Attribution(moving, changes)
        if verdict == donor.verdict:
            return Attribution(_culprit(control, [*changes]), changes, is_of_the_others=True)
    return Attribution(None, changes)


@dataclass(frozen=True)
class _Control:
    source: RunSource
    request: Request
    base: End
    versions: Mapping[str, str]  # the other end's

    def verdict_with(self, names: Sequence[str]) -> Verdict:
        stack = self.base.stack
        if not isinstance(stack.torch, Release):  # a wheel or an image has one Python
            if PYTHON in names or stack.image:
                return "inconclusive"
        elif PYTHON in names:
            stack = replace(stack, python=self.versions[PYTHON])
        # Another Python would bring packages of its own choosing, so those that stay are pinned.
        held = _versions(self.base, self.request) if PYTHON in names else {}
        held |= {name: self.versions[name] for name in names}
        pins = [
            f"{name}=={version}" for name, version in held.items() if name not in (PYTHON, APEX)
        ]
        kept = [each for each in stack.extras if requirement_name(each) not in held]
        apex = self.versions[APEX] if APEX in names else stack.apex
        guessed = tuple(each for each in stack.guessed if each in kept)  # a pin must hold
        request = self.request.on(replace(stack, extras=(*kept, *pins), guessed=guessed, apex=apex))
        # A miss that would turn the verdict is checked, as a bisect's edge is.
        least = _TRIES_TO_TURN if self.base.verdict == "reproduced" else 1
        attempts = range(max(self.base.tries, least))
        for judgement in (self.source.run(request, each).judgement for each in attempts):
            if judgement.doubt:
                self.source.say_once(
                    f"A control on {stack.title} is inconclusive: {one_line(judgement.reason, 160)}"
                )
            if judgement.verdict != "absent":
                return judgement.verdict
        return "absent"


def _culprit(control: _Control, names: Sequence[str]) -> str | None:
    """The one that turns the verdict alone, or else the one without which the others do not.

    A package's version may have no wheel for one of the two Pythons, so either test can fail.
    """
    if len(names) == 1:
        return names[0]
    for name in sorted(names, key=lambda each: each == PYTHON):
        if control.verdict_with([name]) not in (control.base.verdict, "inconclusive"):
            return name
    for name in names:
        if control.verdict_with([each for each in names if each != name]) == control.base.verdict:
            return name
    return None


def _versions(end: End, request: Request) -> dict[str, str]:
    """Of Python, numpy, apex and the script's other packages, but for torch's companions."""
    stack = end.record.setup.stack
    wanted = {"numpy", *request.script.needs.packages, *map(requirement_name, end.stack.extras)}
    found = {PYTHON: ".".join(stack.python.split(".")[:2])}
    found |= {"numpy": numpy} if (numpy := end.record.observation.versions.get("numpy")) else {}
    found |= {
        name: v for name, v in _pins(end) if name in wanted and not FOLLOWS_TORCH.fullmatch(name)
    }
    return found | ({APEX: stack.apex} if stack.apex else {})


def _pins(end: End) -> Iterator[tuple[str, str]]:
    release = end.stack.torch
    if isinstance(release, Release) and end.stack.python in (None, release.python):
        yield from ((each.name, each.version) for each in torch_lock(release.version))
    for pin in end.record.setup.stack.extras:
        yield pin.partition("==")[::2]
