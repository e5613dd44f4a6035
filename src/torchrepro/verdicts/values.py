"""What a run's events say about the values on its virtual GPUs."""

import re

from torchrepro.evidence.records import Observation

_WOULD_ASSERT = re.compile(
    r"out of (range|bounds)|index|between 0 and 1|probabilit|multinomial|assert|nonzero", re.I
)
# Words that a script or torch prints because of what a kernel computed.
ABOUT_VALUES = re.compile(
    r"\b(nans?|inf)\b|(?<![=\w])(true|false)\W*$|finite|tensor\\?[(]|not (close|equal)"
    r"|mismatched elements|\d\\?\.\d{3}|singular|positive.definite|converge",
    re.IGNORECASE,
)


def event(seen: Observation, kind: str) -> str | None:
    """The detail of the first of its kind."""
    return next((each.detail for each in seen.events if each.kind == kind), None)


def launched_kernels(seen: Observation) -> bool:
    """On virtual GPUs, with or without the CPU's in their place."""
    return any(each.kind in ("skipped", "computed") for each in seen.events)


def refused_by_a_cpu_kernel(seen: Observation) -> str | None:
    if not (detail := event(seen, "refused")):
        return None
    op, _, words = detail.partition(": ")
    on_a_card = "would raise a device-side assert" if _WOULD_ASSERT.search(words) else "may fail"
    return (
        f"on virtual GPUs the CPU kernel refused {op} ({words}), where a card {on_a_card}; "
        "use a real card to see that error"
    )


def unknown_value(seen: Observation, ignore_values: bool) -> str | None:
    """How a value that no kernel computed may have changed what the script did."""
    shape, readback = event(seen, "shape"), event(seen, "readback")
    if not shape and (ignore_values or not readback):
        return None
    if refused := refused_by_a_cpu_kernel(seen):
        return refused
    if shape:
        return (
            f"a value that no kernel had computed decided the shape of a tensor ({shape}), and "
            f"{_why_unknown(seen)}; use a real card"
        )
    return (
        f"a value was read back after a skipped kernel ({readback}), and {_why_unknown(seen)}; "
        "use a real card, or --ignore-values if the bug does not depend on values"
    )


def _why_unknown(seen: Observation) -> str:
    if detail := event(seen, "uncomputed"):
        return f"virtual GPUs could not compute {detail}"
    if event(seen, "hooked"):
        return "virtual GPUs compute only torch's ops and Triton's kernels, and no timings"
    return "virtual GPUs compute nothing before torch 1.9.0, or with --no-compute"


def method_in_words(seen: Observation) -> str:
    """A clause for a verdict, or nothing when the script launched no kernel."""
    if not event(seen, "computed"):
        return ", with its kernels skipped" if event(seen, "skipped") else ""
    some = " and some skipped" if event(seen, "skipped") else ""
    op = event(seen, "answered")
    cut_short = f" (the host code of {op} ran only up to its vendor library)" if op else ""
    return f", with its kernels computed on the CPU{some}{cut_short}"


def lacked_the_hook(seen: Observation) -> bool:
    """The hook that computes could not be put into torch, perhaps for want of a network."""
    return any(each.detail.startswith("the ops of torch") for each in seen.events)
