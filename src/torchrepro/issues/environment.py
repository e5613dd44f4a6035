"""The description of its author's machine that a report pastes. It is data, and no complaint."""

import re

_OF_COLLECT_ENV = re.compile(
    r"[ *-]*(?:Collecting environment|\[(?:pip3?|conda)\] |/usr/\S*libcudnn|Vulnerability |GPU \d+:"
    r"|Versions of relevant|(?:PyTorch|GCC|Clang|CMake|Libc|Python|cuDNN|\w+ (?:driver|runtime))"
    r" version\b[^:]*:|Is \w+ (?:available|build):|[\w ]+ used to build PyTorch:|OS\b[^:]{0,20}:"
    r"|Python platform:|CUDA_MODULE_LOADING|GPU models|Caching allocator config:)",
    re.IGNORECASE,
)
_LSCPU_BEGINS = re.compile(r"\s*(Architecture[:=]|CPU:\s*$)")
_OF_LSCPU = re.compile(r"(?![\w.]*(?:Error|Exception))[\w ()/-]{1,50}[:=]")
_CAPACITY = re.compile(r"total capac\w+ of ([\d.]{1,6}) GiB|([\d.]{1,6}) GiB total capacity")
_IN_THE_CARDS_NAME = re.compile(r"GPU \d+: [^\n(]{0,60}?\b(\d{1,3}) ?GB")


def without_the_environment(text: str) -> str:
    kept, in_lscpu = [], False
    for line in text.split("\n"):
        in_lscpu = bool(_LSCPU_BEGINS.match(line) or (in_lscpu and _OF_LSCPU.match(line)))
        if not in_lscpu and not _OF_COLLECT_ENV.match(line[:200]):
            kept.append(line)
    return "\n".join(kept)


def gpu_memory_in(text: str) -> int | None:
    """By an error about running out of it, or else by the card's name."""
    found = _CAPACITY.search(text) or _IN_THE_CARDS_NAME.search(text)
    size = re.match(r"\d+(\.\d+)?", found[found.lastindex or 0]) if found else None
    return (int(float(size[0]) * 1024) << 20 or None) if size else None


def cpu_in(text: str) -> str:
    """By its widest x86 vector instructions."""
    if re.search(r"(?m)^(?:OS: .*\(|Architecture: +)(?:aarch64|arm64|ppc64le|s390x)", text):
        return "no AVX2"
    if (flags := re.search(r"(?m)^Flags: +(.*\bsse2\b.*)", text)) is None:
        return ""
    return "AVX-512" if "avx512f" in flags[1] else "AVX2" if "avx2" in flags[1] else "no AVX2"
