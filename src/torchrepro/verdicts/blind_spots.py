"""The bugs that a GPU mode cannot show, and so cannot call absent."""

import re

from torchrepro.evidence import failures, tracebacks
from torchrepro.evidence.records import Observation, Raised, Record
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.signatures import Signature
from torchrepro.verdicts.values import event

_SHARED_MEMORY_HIDES = ("CUDA error: an illegal memory access was encountered",)
# Errors that only a running kernel or the real vendor libraries raise.
_NEEDS_A_CARD = (
    *_SHARED_MEMORY_HIDES,
    "CUDA error: misaligned address",
    "cudaErrorMisalignedAddress cudaErrorIllegalAddress cudaErrorAssert cudaErrorLaunchFailure",
    "CUDA error: device-side assert triggered",
    "CUDA error: unspecified launch failure",
    "CUDA error: invalid configuration argument",
    "CUDA error: invalid argument",
    "CUDA error: an illegal instruction was encountered",
    "CUDA error: too many resources requested for launch",
    "CUDA error: no kernel image is available for execution on the device",
    "block: [0,0,0], thread: [0,0,0] Assertion `srcIndex < srcSelectDimSize` failed",
    "Assertion `t >= 0 && t < n_classes` failed",
    "Assertion `cur_target >= 0 && cur_target < n_classes` failed",
    'Assertion `index >= -sizes[i] && index < sizes[i] && "index out of bounds"` failed',
    "Assertion `idx_dim >= 0 && idx_dim < index_size` failed",
    "Assertion `input_val >= zero && input_val <= one` failed",
    "GET was unable to find an engine to execute this computation",
    "FIND was unable to find an engine to execute this computation",
    "Unable to find a valid cuDNN algorithm to run convolution",
)
_VENDOR_ERROR = re.compile(
    r"CU[A-Z]+_STATUS|cu(da|dnn|blas|fft|solver|sparse|rand)( runtime| driver)?[ _]error"
    r"|CUFFT_|magma|nccl.?\w*error|thread: |Assertion `|Triton Error",
    re.IGNORECASE,
)
# Words that a script or torch prints because of what a kernel computed.
_ABOUT_VALUES = re.compile(
    r"\b(nans?|inf)\b|(?<![=\w])(true|false)\W*$|finite|tensor\\?[(]|not (close|equal)"
    r"|mismatched elements|\d\\?\.\d{3}|singular|positive.definite|converge",
    re.IGNORECASE,
)
_CPU_VALUES = (
    "but on virtual GPUs the CPU computes the values, so a fault in a CUDA kernel cannot show; "
    "use a real card"
)
_UNLESS_IN_HOST_CODE = f"{_CPU_VALUES}, or --ignore-values if the bug is not in a kernel"
_CHECKING_LIBRARY = re.compile(r"/(testing|unittest)/|gradcheck")
_OWN_RAISE = re.compile(r"^ +(.*: )?raise\b", re.MULTILINE)


def hidden_by_the_mode(record: Record, signature: Signature) -> Doubt | None:
    """Why the run's GPU mode may be unable to raise the bug's error."""
    seen = record.observation
    if record.setup.gpu.mode == "split" and signature.found_in("\n".join(_SHARED_MEMORY_HIDES)):
        return Doubt(
            DoubtKind.BLIND_SPOT,
            "the logical devices share one card's memory, where a stray pointer may not fault",
        )
    if _skipped_kernels(seen) and _needs_a_card(signature):
        return Doubt(
            DoubtKind.BLIND_SPOT,
            "nothing was raised, but the bug's error comes from a kernel or a vendor library, "
            "and virtual GPUs run neither; use a real card",
        )
    if place := event(seen, "checked"):
        passed = f"the script checks values ({place}) and passed"
        return Doubt(DoubtKind.CPU_VALUES, f"{passed}, {_UNLESS_IN_HOST_CODE}")
    if event(seen, "read") and any(map(_ABOUT_VALUES.search, signature.patterns)):
        unseen = "the bug's words depend on values and did not appear"
        return Doubt(DoubtKind.CPU_VALUES, f"{unseen}, {_UNLESS_IN_HOST_CODE}")
    return None


def printed_cpu_values(seen: Observation) -> Doubt | None:
    """Values that look right do not clear a card's kernels, and a printed one cannot be ignored."""
    doubt = Doubt(DoubtKind.BLIND_SPOT, f"the output looks right, {_CPU_VALUES}")
    return doubt if event(seen, "read") else None


def may_be_a_cpu_kernels_bug(record: Record) -> bool:
    """Whether what a run showed could be a wrong value from a CPU kernel that stood in.

    The CUDA kernel may keep that bug after the CPU's is fixed. Generated code is the card's own.
    """
    seen = record.observation
    if not event(seen, "read") or record.setup.toolchain or seen.signal:
        return False
    error = failures.failure(seen)
    return error is None or _is_a_failed_check(error)


def _is_a_failed_check(error: Raised) -> bool:
    kind, message = tracebacks.root_error(error)
    frames = tracebacks.frames(error.traceback)
    if not frames or _ABOUT_VALUES.search(message):
        return True
    if frames[-1].is_own:
        return kind == "AssertionError" or bool(_OWN_RAISE.search(error.traceback))
    return bool(_CHECKING_LIBRARY.search(frames[-1].file))


def _skipped_kernels(seen: Observation) -> bool:
    """Whether any CUDA kernel did not run, with or without the CPU's in its place."""
    return any(each.kind in ("skipped", "computed") for each in seen.events)


def _needs_a_card(signature: Signature) -> bool:
    is_known = signature.found_in("\n".join(_NEEDS_A_CARD)) is not None
    return is_known or any(map(_VENDOR_ERROR.search, signature.patterns))
