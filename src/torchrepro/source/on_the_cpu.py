"""A script with its tensors left on the CPU, line for line."""

import re

_MOVE = re.compile(rb"\.cuda\([^()\n]*\)")
_DEVICE = re.compile(rb"""(['"])cuda(?::[^'"\n]*)?\1""")


def on_the_cpu(source: bytes) -> bytes:
    """It may miss a way to name a GPU, so a run of it must show that it launched no kernel."""
    return _DEVICE.sub(rb"\1cpu\1", _MOVE.sub(b".cpu()", source))
