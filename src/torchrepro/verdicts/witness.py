"""Whether a run that showed nothing gave the bug its chance."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from torchrepro.evidence import failures
from torchrepro.evidence.records import (
    Coverage,
    Handled,
    Observation,
    Omission,
    Raised,
    Span,
    Witness,
    holds,
    merged,
)
from torchrepro.text import listed
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.signatures import Line, own_lines

_LEFT_OUT: tuple[Omission, ...] = ("skipped", "bypassed", "conditional", "partly")
_MOST_NAMED = 5


@dataclass(frozen=True)
class Trail:
    """How a run came to the bug."""

    lines: tuple[Line, ...] = ()  # the script's frames in its error, the outermost first
    # The run's own, where the bug may lie in any statement that it ran: a failed check, a crash, a
    # hang or a print does not say which.
    witness: Witness | None = None


def is_complete(seen: Observation) -> bool:
    """Whether nothing was left out that any trail could ask for. Older records do not say."""
    witness = seen.witness
    return witness is None or not (
        _swallowed(witness)
        or _unset(seen)
        or any(each.unrun or not each.ran for each in witness.files.values())
    )


def no_chance(seen: Observation, trails: Sequence[Trail], *, is_a_variant: bool) -> Doubt | None:
    """Following one of the `trails` is enough. With none, all of the script's work must have run.

    A lab's variant leaves things out on purpose. It may go round the bug's statements by doing
    the work in another way, and if it lacks them, it must only not stop short.
    """
    witness = seen.witness
    if witness is None:
        return None
    if is_a_variant:  # a script beside it may be the reported one, and have no part in this run
        trails = [each for each in trails if all(file in witness.files for file, _ in each.lines)]
    off_the_trails = [_off_the_trail(witness, each) for each in trails]
    if None in off_the_trails:
        return None
    if trails and not is_a_variant:
        return off_the_trails[0]
    kinds: Collection[Omission] = (*_LEFT_OUT, "alternative", "untraced")
    if is_a_variant:
        kinds = _LEFT_OUT if trails else ("skipped",)
    doubt = _hidden_error(_swallowed(witness)) or _work_left_out(witness, kinds)
    if doubt is None and not trails and (names := _unset(seen)):
        sentence = (
            f"torch reads {names[0]}, which is set here and was not passed on; add "
            f"--env {names[0]}, or unset it"
        )
        return Doubt(DoubtKind.WITHHELD, sentence)
    return doubt


def _off_the_trail(witness: Witness, trail: Trail) -> Doubt | None:
    for file, line in trail.lines:
        here = witness.files.get(file, Coverage())
        untraced = [each.lines for each in here.unrun if each.why == "untraced"]
        if not holds([*here.ran, *here.spared, *untraced], line):
            sentence = f"{file}:{line}, on the way to the bug, never ran; make the script reach it"
            return Doubt(DoubtKind.SKIPPED_WORK, sentence)
    swallowed, there = _swallowed(witness), trail.witness
    if there is None:
        return _hidden_error([each for each in swallowed if trail.lines[-1] in own_lines(each)])
    usual = {(each.type, *own_lines(each)) for each in there.handled}
    if doubt := _hidden_error([e for e in swallowed if (e.type, *own_lines(e)) not in usual]):
        return doubt
    return left_out_beside(witness, there, "where the bug showed", "in this run")


def left_out_beside(witness: Witness, other: Witness, there_is: str, here_is: str) -> Doubt | None:
    """The work that another run of the script did, and this one did not."""
    for file, there in other.files.items():
        here = witness.files.get(file)
        unfinished = [each.lines for each in there.unrun]
        missed = [
            each.lines
            for each in (here.unrun if here else ())
            if each.why not in ("conditional", "untraced")
            and holds(there.ran, each.lines[0])
            and each.lines not in unfinished
        ]
        if missed or (here is None and there.ran):
            what = _named(file, missed) if missed else file
            return Doubt(DoubtKind.SKIPPED_WORK, f"{what} ran {there_is}, and not {here_is}")
    return None


def _work_left_out(witness: Witness, kinds: Collection[Omission]) -> Doubt | None:
    for file, coverage in witness.files.items():
        unrun = [each for each in coverage.unrun if each.why in kinds]
        if {each.why for each in unrun} == {"untraced"}:
            sentence = (
                f"the hook at {_named(file, [each.lines for each in unrun])} is not known to have "
                "run, since autograd's threads cannot be traced before Python 3.12; first run a "
                "release that has the bug, or use torch 2.6 or later"
            )
            return Doubt(DoubtKind.SKIPPED_WORK, sentence)
        if unrun := [each for each in unrun if each.why != "untraced"]:
            how = "ran only in part" if {e.why for e in unrun} == {"partly"} else "never ran"
            code = f" (`{unrun[0].code}`{' ...' * bool(unrun[1:])})" if unrun[0].code else ""
            lines = _named(file, [each.lines for each in unrun])
            sentence = f"{lines} {how}{code}, so the bug may have had no chance"
            sentence += "; have the script run that code, or remove it"
            return Doubt(DoubtKind.SKIPPED_WORK, sentence)
    if not any(each.ran for each in witness.files.values()):
        return Doubt(DoubtKind.SKIPPED_WORK, "the script holds no code that ran")
    return None


def _hidden_error(errors: Sequence[Handled]) -> Doubt | None:
    if not errors:
        return None
    return Doubt(
        DoubtKind.SWALLOWED_ERROR,
        f"{place_of(errors[0])} raised an error, and the script went on: "
        f"{failures.described(errors[0]).rstrip('.')}. If that is the bug, give its words with "
        "--match",
    )


def place_of(error: Raised) -> str:
    return "".join(f"{file}:{line}" for file, line in own_lines(error)[-1:])


def _swallowed(witness: Witness) -> list[Handled]:
    return [each for each in witness.handled if each.how != "foreseen"]


def _unset(seen: Observation) -> list[str]:
    return [each.name for each in seen.missing if each.kind == "setting"]


def _named(file: str, spans: Sequence[Span]) -> str:
    """As in "lines 4 to 6 and 9 of bug.py"."""
    names = [" to ".join(map(str, dict.fromkeys(each))) for each in merged(spans)]
    names[_MOST_NAMED:] = ["others"] * (len(names) > _MOST_NAMED)
    lines = listed(names)
    return f"line{'' if lines.isdigit() else 's'} {lines} of {file}"
