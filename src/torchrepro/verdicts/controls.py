"""Whether a wrong value on virtual GPUs is the card's too, or may be a CPU kernel's alone."""

import re
from collections.abc import Callable, Mapping

from torchrepro.evidence import tracebacks
from torchrepro.evidence.records import Control, Raised, Record
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.values import ABOUT_VALUES, event, launched_kernels

_CHECKING_LIBRARY = re.compile(r"/(testing|unittest)/|gradcheck")
_OWN_RAISE = re.compile(r"^ +(.*: )?raise\b", re.MULTILINE)


def is_a_failed_check(error: Raised) -> bool:
    """It says that some earlier statement gave a wrong result, and not which."""
    kind, message = tracebacks.root_error(error)
    frames = tracebacks.frames(error.traceback)
    if not frames or ABOUT_VALUES.search(message):
        return True
    if frames[-1].is_own:
        return kind == "AssertionError" or bool(_OWN_RAISE.search(error.traceback))
    return bool(_CHECKING_LIBRARY.search(frames[-1].file))


def still_needed(
    controls: Mapping[Control, Record],
    shows: Callable[[Record], bool],
    passes: Callable[[Record], bool],
) -> Control | Doubt | None:
    """The control to run next, or why the value proves nothing; None if no kernel is at fault.

    The bug must outlast a change of kernels. Where it needs a rare one, it must also be gone with
    the tensors on the CPU, which has that same kernel and none of CUDA's host code.
    """
    if (other := controls.get("other kernels")) is None:
        return "other kernels"
    if not shows(other) and event(other.observation, "timed") is not None:
        return Doubt(
            DoubtKind.CPU_VALUES,
            "but it did not show in a control with other made-up times between CUDA events, and "
            "other CPU kernels; use a real card, or --ignore-values if it depends on neither",
        )
    if not shows(other):
        return _doubt("it did not show when they computed in float64, without vector instructions")
    if (op := event(other.observation, "unusual")) is None:
        return None
    if (on_the_cpu := controls.get("on the CPU")) is None:
        return "on the CPU"
    if passes(on_the_cpu) and not launched_kernels(on_the_cpu.observation):
        return None
    return _doubt(f"it uses their {op}, and did not pass with its tensors on the CPU")


def _doubt(why: str) -> Doubt:
    return Doubt(
        DoubtKind.CPU_VALUES,
        f"but on virtual GPUs that may be a bug of the CPU's kernels alone: {why}; use a real "
        "card, --gpus 0 for the CPU, or --ignore-values if the bug is not in a kernel",
    )
