"""This machine's processor. torch picks its kernels by it, so results differ between kinds."""

import platform
import re
from functools import cache
from pathlib import Path

from torchrepro.evidence.records import Cpu

_CHOOSE_KERNELS = re.compile(r"sse4_2|avx\w*|fma|f16c|amx_\w+|asimd\w*|sve\w*|bf16|i8mm")


@cache
def this_cpu() -> Cpu:
    info = Path("/proc/cpuinfo")
    text = info.read_text(errors="replace") if info.exists() else ""
    fields = dict(re.findall(r"(?m)^(\w[\w ]*\w)\s*: (.*)", text.partition("\n\n")[0]))
    flags = (fields.get("flags") or fields.get("Features", "")).split()
    return Cpu(
        model=" ".join(fields.get("model name", platform.machine()).split()),
        instructions=" ".join(sorted(filter(_CHOOSE_KERNELS.fullmatch, flags))),
    )
