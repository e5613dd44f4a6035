"""Telling a missing or unsuitable compiler from code that no compiler would take."""

import re

from torchrepro.evidence import tracebacks
from torchrepro.evidence.records import Observation, Record

_CPP_COMPILERS = ("g++", "c++", "clang++")
BUILD_PROGRAMS = (*_CPP_COMPILERS, "gcc", "cc", "clang", "ninja")

# A build that failed, and left the reason in the output.
_BUILD_FAILED = re.compile(
    r"Command '.*\b(g?cc|[gc]\+\+|ninja)(?![\w+])|Error building extension| in a child"
    r"|CppCompileError"  # its message may have been shortened
)
_NO_TOOLKIT = "The probe has no CUDA toolkit. Use --image with one that has nvcc."
_UNSUITED = "The probe's compiler is at fault. Use --image with one that has another."
_FAULTS = (
    (r"CUDA_HOME environment variable is not set|nvcc: not found", _NO_TOOLKIT),
    (r"fatal error: (cuda\w*|crt/\w+|cublas\w*|cusparse|nv/\w+)(\.h)?: No such file", _NO_TOOLKIT),
    (
        r"fatal error: (Python|pyconfig)\.h: No such file",
        "The stack's Python has no headers. Install them there, or choose a release with --torch.",
    ),
    (
        r"Killed signal terminated program|virtual memory exhausted|cc1\w*: out of memory",
        "The compiler ran out of memory. Raise TORCHREPRO_MEMORY.",
    ),
    (
        r"fatal error: (?!ATen/|c10/|torch/|/)\S+: No such file|ld: cannot find -l(?!torch|c10)",
        "The probe lacks a header or a library. Add it with --include, or use --image.",
    ),
    (
        r"InvalidCxxCompiler|Failed to find C(\+\+)? compiler|Ninja is required to load"
        r"|libcuda\.so cannot found|internal compiler error|unrecognized command.line option"
        r"|error: bad value .* for .-m|cannot execute .(cc1\w*|as|ld)\b|too old version of GCC"
        r"|Error: (no such instruction|unsupported instruction)|ld: cannot find \S*crt\w*\.o"
        r"|version .(GLIBC|GLIBCXX|CXXABI|GOMP|OMP)_[\d.]+. not found|undefined symbol: cu[A-Z]",
        _UNSUITED,
    ),
)


def lacked_a_compiler(seen: Observation) -> bool:
    """Even a run that exits 0 may have: dynamo can fall back to eager mode."""
    said = seen.output + (seen.exception.traceback if seen.exception else "")
    if "libcuda.so cannot found" in said:  # Triton looks for this first, to link against
        return True
    complained = re.search(r"C compiler|Ninja is required|\b(g?cc|clang|ninja)(:|')", said)
    # Libraries look for a C compiler in passing, as ctypes does, but not for a C++ one.
    return any(
        each.own or each.name in _CPP_COMPILERS or (complained and _was_at_stake(seen, said))
        for each in seen.missing
        if each.kind == "program" and each.name in BUILD_PROGRAMS
    )


def toolchain_advice(record: Record, text: str) -> str | None:
    """What to change, if the compiler that the probe was given explains an error."""
    if record.setup.toolchain is None:
        return None
    if _BUILD_FAILED.search(text):
        text += tracebacks.without_source(record.observation.output)
    return next((advice for fault, advice in _FAULTS if re.search(fault, text)), None)


def _was_at_stake(seen: Observation, said: str) -> bool:
    return seen.exit_code != 0 or bool(seen.caught or seen.children) or "Traceback" in said
