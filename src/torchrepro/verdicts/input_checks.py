"""Errors with which torch refuses its input on purpose."""

import re

from torchrepro.evidence import failures, tracebacks
from torchrepro.evidence.records import Observation
from torchrepro.verdicts.blind_spots import is_a_vendors_error

_REFUSAL = re.compile(
    r"\b(must|should|[Ee]xpect(ed|s|ing)|[Ii]nvalid|requires?|needs? to|has to|can only)\b"
    r"|cannot be|out of (range|bounds)|mismatch|(does ?n[o']t|do not) match|inconsistent"
    r"|not a multiple|too (many|few)|does not require grad|a second time"
)
# The input to these checks is torch's own making, whatever the script gave.
_NOT_THE_SCRIPTS_INPUT = re.compile(
    r"/(_dynamo|_inductor|_functorch|_export|fx|jit|onnx|parallel|distributed)/"
)
_TORCHS_OWN_DOING = re.compile(r"invalid gradient|Backward|[Ii]nternal|report a bug")
_KINDS = ("RuntimeError", "ValueError", "TypeError", "IndexError", "AssertionError")


def is_a_check_of_its_input(seen: Observation) -> bool:
    error = seen.exception
    if error is None or error.type not in _KINDS or failures.has_crashed(seen):
        return False
    frames = tracebacks.frames(error.traceback)
    is_the_scripts = bool(
        re.search(r"\n +(.*: )?(raise|assert)\b.*\n(?: +[~^]+\n)?\S", error.traceback)
    )
    others = (each for each in frames if each.library_file)
    if is_the_scripts or not all((e.library_file or "").startswith("torch/") for e in others):
        return False
    is_internal = any(_NOT_THE_SCRIPTS_INPUT.search(each.file) for each in frames)
    words = failures.headline(error.message)
    if is_internal or is_a_vendors_error(words) or _TORCHS_OWN_DOING.search(error.message):
        return False
    return bool(_REFUSAL.search(words))
