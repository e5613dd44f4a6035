"""The libraries that a lean stack leaves out.

The others stay real. Probes with no card do run the CUDA runtime, NVTX and, in the profiler, CUPTI;
cuFile is small; and of a wheel that is not named here, nothing is known. They may run NVRTC too, so
its stub asks for the real one.
"""

import re

_FAMILIES = "cublas|cudnn|cufft|curand|cusolver|cusparselt|cusparse|nccl|nvjitlink|nvshmem"
# What the names of their functions start with.
PREFIXES = (*_FAMILIES.split("|"), "nvJitLink", "nvrtc")

_WHEEL = re.compile(rf"nvidia-({_FAMILIES})(-cu\d+)?")
_SONAME = re.compile(rf"lib({_FAMILIES}|nvrtc)(Lt|_host)?\.so[.\d]*", re.IGNORECASE)
# The name of a file, a module or a distribution, ahead of any comment on its line.
MENTION = re.compile(
    rf"^[^#\n]*\b(lib|nvidia[-._]|(nvidia|bindings)(\.| import ))({_FAMILIES}|nvrtc\S*\.alt)",
    re.IGNORECASE | re.MULTILINE,
)


def family_of_wheel(name: str) -> str | None:
    return found[1] if (found := _WHEEL.fullmatch(name)) else None


def family_of_library(soname: str) -> str | None:
    return found[1].lower() if (found := _SONAME.fullmatch(soname)) else None
