"""What an observation means for one bug."""

import re
from dataclasses import dataclass
from typing import Literal

from torchrepro.evidence.records import Observation, Record
from torchrepro.evidence.signatures import Signature, described, ending
from torchrepro.evidence.tracebacks import last_printed_error
from torchrepro.text import one_line

Verdict = Literal["reproduced", "absent", "inconclusive"]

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
    r"CU[A-Z]+_STATUS|cu(da|dnn|blas)( runtime)? error|nccl.?\w*error|thread: ", re.IGNORECASE
)
_NO_TEST_RAN = re.compile(
    r"^Ran 0 tests|^Ran (\d+) tests? .*\n+OK \(skipped=\1\)|^=* ?\d+ skipped(, \d+ warnings?)? in ",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str


def judge(record: Record, signature: Signature) -> Judgement:
    seen = record.observation
    if doubt := cannot_be_trusted(seen, signature.ignore_values):
        return Judgement("inconclusive", doubt)
    if line := signature.shown_by(seen):
        return Judgement("reproduced", one_line(line))
    if seen.exit_code != 0:
        return Judgement("inconclusive", ending(seen))
    if doubt := _could_have_been_missed(record, signature):
        return Judgement("inconclusive", doubt)
    caveat = ", with its kernels skipped" if _skipped_kernels(seen) else ""
    return Judgement("absent", f"the script ran to its end{caveat}")


def cannot_be_trusted(seen: Observation, ignore_values: bool) -> str | None:
    events = {event.kind: event.detail for event in reversed(seen.events)}
    if "unsupported" in events:
        return f"the GPU layer has no stand-in for {events['unsupported']}"
    if "crash" in events:
        return f"the GPU layer crashed: {events['crash']}"
    if seen.timed_out_after is not None:
        return f"timed out after {seen.timed_out_after:g} s; raise --timeout if it needs longer"
    if seen.out_of_memory:
        return "killed at the memory limit; raise TORCHREPRO_MEMORY if it needs more"
    if "readback" in events and not ignore_values:
        return (
            f"a value was read back after a skipped kernel ({events['readback']}), and virtual "
            "GPUs compute nothing; use a real card, or --ignore-values if the bug does not "
            "depend on values"
        )
    return None


def _skipped_kernels(seen: Observation) -> bool:
    return any(event.kind == "skipped" for event in seen.events)


def _could_have_been_missed(record: Record, signature: Signature) -> str | None:
    seen, mode = record.observation, record.setup.gpu.mode
    if seen.omitted_bytes and signature.patterns:
        return f"{seen.omitted_bytes} bytes of output were left out and not searched; print less"
    if printed := last_printed_error(seen.output):
        return f"the script exited 0, but printed another error: {described(printed)}"
    if _NO_TEST_RAN.search(seen.output):
        return "the script exited 0, but every test in it was skipped"
    if mode == "split" and signature.found_in("\n".join(_SHARED_MEMORY_HIDES)):
        return "the logical devices share one card's memory, where a stray pointer may not fault"
    if _skipped_kernels(seen) and (
        signature.found_in("\n".join(_NEEDS_A_CARD))
        or any(_VENDOR_ERROR.search(pattern) for pattern in signature.patterns)
    ):
        return (
            "nothing was raised, but the bug's error comes from a kernel or a vendor library, "
            "and virtual GPUs run neither; use a real card"
        )
    return None
