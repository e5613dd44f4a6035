"""The bugs that a probe or its GPU mode cannot show, and so cannot call absent."""

import re

from torchrepro.evidence.records import Observation, Record, Witness
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.signatures import Signature
from torchrepro.verdicts.values import (
    ABOUT_VALUES,
    decided_by_a_time,
    details,
    event,
    launched_kernels,
)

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
    "CUDA error: operation not supported on global/shared address space",
    "CUDA error: the launch timed out and was terminated",
    "CUDA error: uncorrectable ECC error encountered",
    "CUDA error: too many blocks in cooperative launch",
    "CUDA error: invalid device function, invalid program counter, hardware stack error",
    "CUDA error: invalid resource handle, unknown error",
    "CUDA error: device not ready",
    # A vendor library's own calls may be what a capture refuses.
    "CUDA error: operation not permitted when stream is capturing",
    "CUDA error: operation failed due to a previous error during capture",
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
    "cuDNN Frontend error: No execution plans support the graph. No valid execution plans built.",
    "CUDA kernel errors might be asynchronously reported at some other API call",
    "ncclInvalidUsage: Duplicate GPU detected : rank 0 and rank 1 both on CUDA device",
    "Watchdog caught collective operation timeout",
    "Assertion `probability tensor contains either `inf`, `nan` or element < 0` failed",
    "Floating point exception (SIGFPE), Segmentation fault (SIGSEGV), Aborted (SIGABRT)",
    "Bus error (SIGBUS), Illegal instruction (SIGILL), core dumped",
)
_VENDOR_ERROR = re.compile(
    r"CU[A-Z]+_STATUS|cu(da|dnn|blas|fft|solver|sparse|rand)( runtime| driver)?[ _]error"
    r"|CUFFT_|magma|nccl.?\w*error|thread: |Assertion `|Triton Error|nvrtc|ptx|\bHIP\b"
    r"|\.cuh?\b|cutlass| && ",
    re.IGNORECASE,
)
# An error that we do not know, and that speaks of a card's side of things, may come from there.
_ABOUT_THE_CARD = re.compile(
    r"\bcu(dnn|blas|fft|solver|sparse|rand|dss|pti)|nccl|nvml|nvjit|nvfuser|cubin|\bdriver\b"
    r"|\bkernels?\b(?!.size)|\blaunch(ed|ing|es)?\b|execution.plan|\bengines?\b|\bsm_?\d\d"
    r"|device.side|\bwarps?\b|CUDA.*\b(fail|error)",
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Za-z]{3}")
_POOL_SIZE = "TORCHINDUCTOR_COMPILE_THREADS"
_ABOUT_THE_POOL = re.compile(
    r"worker pool|(sub)?proc(ess)?.?pool|compil\w*.(subprocess|worker)|async.?compile|daemonic",
    re.IGNORECASE,
)
_CPU_VALUES = (
    "but on virtual GPUs the CPU computes the values, so a fault in a CUDA kernel cannot show; "
    "use a real card"
)
_UNLESS_IN_HOST_CODE = f"{_CPU_VALUES}, or --ignore-values if the bug is not in a kernel"


def hidden_by_the_mode(record: Record, signature: Signature) -> Doubt | None:
    """Why the run's GPU mode may be unable to raise the bug's error."""
    seen = record.observation
    if record.setup.gpu.mode == "split" and signature.found_in("\n".join(_SHARED_MEMORY_HIDES)):
        return Doubt(
            DoubtKind.BLIND_SPOT,
            "the logical devices share one card's memory, where a stray pointer may not fault",
        )
    if launched_kernels(seen) and _needs_a_card(signature):
        return Doubt(
            DoubtKind.BLIND_SPOT,
            "nothing was raised, but the bug's error may come from a kernel or a vendor library, "
            "and virtual GPUs run neither; use a real card",
        )
    if op := event(seen, "answered"):
        return Doubt(
            DoubtKind.BLIND_SPOT,
            f"nothing was raised, but on virtual GPUs the host code of {op} ran only up to its "
            "vendor library; use a real card",
        )
    if any(map(_ABOUT_THE_POOL.search, signature.patterns)) and (doubt := _no_pool(record)):
        return doubt
    if doubt := worded_by_a_time(seen, signature):
        return doubt
    if _may_be_a_printed_time(seen, signature):
        return Doubt(
            DoubtKind.BLIND_SPOT,
            "the bug's figures did not appear, but they may be times between CUDA events, which "
            "virtual GPUs make up; use a real card",
        )
    if place := event(seen, "checked"):
        passed = f"the script checks values ({place}) and passed"
        return Doubt(DoubtKind.CPU_VALUES, f"{passed}, {_UNLESS_IN_HOST_CODE}")
    if event(seen, "read") and _may_be_printed_from_values(signature, seen.witness):
        unseen = "the bug's words depend on values and did not appear"
        return Doubt(DoubtKind.CPU_VALUES, f"{unseen}, {_UNLESS_IN_HOST_CODE}")
    return None


def worded_by_a_time(seen: Observation, signature: Signature) -> Doubt | None:
    """The bug's words are the script's own, which a made-up time chose or follows."""
    for place, _, words in (each.partition("\n") for each in details(seen, "worded")):
        texts = (each.strip(" :=") for each in words.splitlines() if _WORD.search(each))
        is_a_label = any(e.lstrip("^").startswith(t) for t in texts for e in signature.patterns)
        if is_a_label or signature.found_in(words):
            return Doubt(DoubtKind.BLIND_SPOT, decided_by_a_time(place))
    return None


def _may_be_a_printed_time(seen: Observation, signature: Signature) -> bool:
    has_figures = any(re.search(r"\d|\\d|True|False", each) for each in signature.patterns)
    is_timed = event(seen, "timed") is not None
    return is_timed and has_figures and _may_be_printed_from_values(signature, seen.witness)


def _may_be_printed_from_values(signature: Signature, witness: Witness | None) -> bool:
    """The bug's words are about values, are only figures, or overlap with the script's own."""
    words = "\n".join(signature.patterns)
    if any(map(ABOUT_VALUES.search, signature.patterns)) or not all(
        map(_WORD.search, signature.patterns)
    ):
        return True
    unsaid = witness.unsaid if witness else ()
    labels = (each.strip(" :=") for each in (*unsaid, *(witness.banners if witness else ())))
    return any(map(signature.found_in, unsaid)) or any(
        re.search(rf"(?<!\w){re.escape(label)}\W+(\d|True|False)", words) for label in labels
    )


def printed_cpu_values(seen: Observation) -> Doubt | None:
    """Values that look right do not clear a card's kernels, and a printed one cannot be ignored."""
    doubt = Doubt(DoubtKind.BLIND_SPOT, f"the output looks right, {_CPU_VALUES}")
    if event(seen, "timed") is not None:
        made_up = "the output looks right, but virtual GPUs make up its times; use a real card"
        return doubt if event(seen, "read") else Doubt(DoubtKind.BLIND_SPOT, made_up)
    return doubt if event(seen, "read") else None


def hidden_hang(record: Record) -> Doubt | None:
    gpu = record.setup.gpu
    if launched_kernels(record.observation) or (gpu.mode in ("virtual", "split") and gpu.count > 1):
        return Doubt(
            DoubtKind.BLIND_SPOT,
            f"it ended, but a hang in a kernel, in NCCL or between cards cannot show in GPU mode "
            f"{gpu.mode}; use real cards",
        )
    return _no_pool(record) if record.setup.toolchain else None


def stuck_in_a_collective(seen: Observation) -> Doubt | None:
    """The layer's collectives block the host, and NCCL's do not."""
    waiting, received = ({*details(seen, kind)} for kind in ("waiting", "received"))
    sentence = (
        "a rank waits in a collective, which blocks in this GPU mode where NCCL would let it go "
        "on; use real cards"
    )
    return Doubt(DoubtKind.BLIND_SPOT, sentence) if waiting - received else None


def hidden_slowdown(seen: Observation) -> Doubt | None:
    sentence = (
        "but virtual GPUs run no CUDA kernel, so one that is slower cannot show; use a real card, "
        "or say with --symptom what the bug is"
    )
    return Doubt(DoubtKind.BLIND_SPOT, sentence) if launched_kernels(seen) else None


def _no_pool(record: Record) -> Doubt | None:
    sentence = (
        "the bug may be in torch.compile's pool of workers, which a probe turns off; add "
        f"--env {_POOL_SIZE}=2"
    )
    return None if _POOL_SIZE in record.setup.environment else Doubt(DoubtKind.WITHHELD, sentence)


def is_a_vendors_error(text: str) -> bool:
    return bool(_VENDOR_ERROR.search(text))


def _needs_a_card(signature: Signature) -> bool:
    is_known = signature.found_in("\n".join(_NEEDS_A_CARD)) is not None
    return is_known or any(
        is_a_vendors_error(each) or _ABOUT_THE_CARD.search(each) for each in signature.patterns
    )
