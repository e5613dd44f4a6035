"""Failures that come from how a script was run, and so are unlikely to be its bug."""

import re

from torchrepro.evidence import tracebacks
from torchrepro.evidence.records import Record
from torchrepro.evidence.signatures import ending

_NO_GPU = re.compile(
    "no NVIDIA driver|No CUDA GPUs|no CUDA-capable device|driver version is insuff"
)
_NO_PACKAGE = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")


def setup_advice(record: Record) -> str | None:
    """What to change, if the run failed in such a way."""
    seen = record.observation
    words = ending(seen)
    if record.setup.gpu.count == 0 and _NO_GPU.search(words):
        return "The script needs a GPU. Add --gpus N."
    frames = tracebacks.frames(seen.exception.traceback) if seen.exception else []
    if not frames or frames[-1].library_file:
        return None
    if missing := _NO_PACKAGE.match(words):
        return f"The stack has no {missing[1]}. Add its package with --with."
    if words.startswith(("SyntaxError", "IndentationError", "TabError")):
        return f"The script must be valid on the stack's Python, {record.setup.stack.python}."
    return None
