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


def details(seen: Observation, kind: str) -> list[str]:
    return [each.detail for each in seen.events if each.kind == kind]


def read_values_or_times(seen: Observation) -> bool:
    """Values that CPU kernels computed, or times between events, which are made up."""
    return any(each.kind in ("read", "timed") for each in seen.events)


def launched_kernels(seen: Observation) -> bool:
    """On virtual GPUs, with or without the CPU's in their place."""
    return any(each.kind in ("skipped", "computed") for each in seen.events)


def refused_by_a_cpu_kernel(seen: Observation) -> str | None:
    if freed := event(seen, "freed"):
        return (
            f"{freed}, where a card would fault or read other values; use a real card to see that"
        )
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
        place = None if ignore_values else event(seen, "paced")
        return place and f"{decided_by_a_time(place)}, or --ignore-values if the bug does not"
    if refused := refused_by_a_cpu_kernel(seen):
        return refused
    if event(seen, "fused"):
        return (
            "a value was read that a kernel of TorchScript's fuser should have computed, and "
            "virtual GPUs cannot; use a real card, or turn the fuser off with "
            "`torch._C._set_graph_executor_optimize(False)` before the first call"
        )
    if shape:
        return (
            f"a value that no kernel had computed decided the shape of a tensor ({shape}), and "
            f"{_why_unknown(seen)}; use a real card"
        )
    return (
        f"a value was read back after a skipped kernel ({readback}), and {_why_unknown(seen)}; "
        "use a real card, or --ignore-values if the bug does not depend on values"
    )


def decided_by_a_time(place: str) -> str:
    made_up = "a time between CUDA events, which virtual GPUs make up"
    return f"{place} depends on {made_up}; use a real card"


def _why_unknown(seen: Observation) -> str:
    if detail := event(seen, "uncomputed"):
        return f"virtual GPUs could not compute {detail}"
    if event(seen, "hooked"):
        return "virtual GPUs compute only Triton's kernels, and ops that have a CPU kernel"
    return "virtual GPUs compute nothing before torch 1.9.0, or with --no-compute"


def method_in_words(seen: Observation) -> str:
    """A clause for a verdict, or nothing when the script launched no kernel and timed none."""
    times = "" if event(seen, "timed") is None else "; its times between CUDA events are made up"
    return _kernels_in_words(seen) + times


def _kernels_in_words(seen: Observation) -> str:
    if not event(seen, "computed"):
        return ", with its kernels skipped" if event(seen, "skipped") else ""
    some = " and some skipped" if event(seen, "skipped") else ""
    op = event(seen, "answered")
    cut_short = f" (the host code of {op} ran only up to its vendor library)" if op else ""
    return f", with its kernels computed on the CPU{some}{cut_short}"


def lacked_the_hook(seen: Observation) -> bool:
    """The hook that computes could not be put into torch, perhaps for want of a network."""
    return any(each.detail.startswith("the ops of torch") for each in seen.events)
