"""Printed text as the words and numbers that it says, whichever release printed it."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from torchrepro.evidence.records import Record

DEFAULT_TOLERANCE = 1e-3

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_UNIT = r"[mnuµμ]?s|secs?|seconds?|(?:milli|micro)seconds?|minutes?|\w*/s(?:ec)?|[kKMG]i?[Bb]|bytes"
_LABEL = (
    r"time|timing|took|elapsed|duration|latency|speed(?:up)?|throughput|eta|seconds|secs|ms"
    r"|mem|memory|rss"
)
_OF_THE_MACHINE = r"pid|port|threads|version|cudnn"
_AFTER_A_LABEL = rf"(?: \w+)??(?: ?\(\w+\))?['\"]?[ :=]+{_NUMBER}(?: ?(?:{_UNIT})\b)?"
_TOKEN = re.compile(
    r"(?P<noise>0x[0-9a-fA-F]+"
    r"|(?<![\w.])v?\d+\.\d+\.\d[\w.+]*"  # a version, or an address on the network
    r"|\d{4}[-/]\d\d[-/]\d\dT?|(?<![\w.])20\d\d[01]\d[0-3]\d(?:[-_T]?\d{4,6})?(?![\d.])"
    r"|(?<![\w.:])\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?![\d.])"
    r"|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +\w+ +\w+"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
    r"|(?:site-packages|(?<![\w.])/(?:tmp|opt|dev|proc|usr|store))/[^\s'\",)]*"
    rf"|(?<![A-Za-z])(?i:{_OF_THE_MACHINE}){_AFTER_A_LABEL})"
    rf"|(?P<measure>(?<![\w.]){_NUMBER} ?(?:{_UNIT})\b(?! ?=)"
    rf"|(?<![A-Za-z])(?i:{_LABEL}){_AFTER_A_LABEL})"
    rf"|(?P<number>{_NUMBER}(?=j?(?!\w))|[-+]?\b(?i:nan|inf)(?=j?\b))"
    r"|(?P<word>\w+|[\[\]])"
)
_LAYER = (
    r"(?:Conv|Linear|Bilinear|Norm|Pool|Unpool|ELU|ReLU|SiLU|Dropout|Embedding|LSTM|GRU|RNN|Loss"
    r"|Soft|Upsampl|Pad|Flatten|Attention|Sigmoid|[Tt]anh|Hard|Shuffle|[Ff]old|Threshold)"
)
_MODULE = re.compile(
    r"(?ms:\b\w+ ?\(\n(?:  \([\w-]+\): |Parameter Group ).*?^\))"
    rf"|\b(?=[A-Z])\w{{0,20}}{_LAYER}\w*\((?!.*tensor\()(?:[^()]|\([^()]*\))*\)"
)
_SETTING = re.compile(rf"\b([A-Za-z_]\w*)(?:=\(?|: \(?|\()({_NUMBER}(?:, {_NUMBER})*|True|False)")
_WITHIN_A_PACKAGE = re.compile(r"(?<=<class ')(\w+)\.[\w.]+(?=\.\w+'>)")  # releases move classes
# Each is how some release prints what another prints otherwise.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?ms)^graph\(.*", "graph"),
        (r"grad_fn=<[^<>]*(?:<[^<>]*>)?>", "grad_fn"),
        (r"<class '([\w.]+)'>", r"\1"),
        (r"<[^<>\n]* at 0x[0-9a-f]+>", "object"),
        (r"(Backward)\d\b", r"\1"),
        (r"\[ (?:Variable\[)?(?:CPU|CUDA)\w*Type\]?\{[\d,]*\} \]", ""),
        (r"\b_?IncompatibleKeys\(missing_keys=\[\], unexpected_keys=\[\]\)|<All keys[^>]*>", "ok"),
        (r",\s*dtype=torch\.(?:uint8|bool)\b|(?<=\]),\s*shape=\([\d, ]*\)", ""),
        (r"\btorch\.return_types\.\w+|\bnp\.\w+(?=\()|\b(?:values|indices)=", ""),
        (r"(?s)\bOrderedDict\(\[(\(.*\))\]\)", r"\1"),
        (r"\bodict_(?=items|keys|values)", "dict_"),
        (r"\bOrderedDict\b|\bParameter containing:", ""),
    )
]
_SET = re.compile(r"\{([^{}\[\]()]*)\}")
_TRUTH = {"True": 1.0, "False": 0.0}


@dataclass(frozen=True)
class Token:
    word: str = ""  # of all but a number
    value: float | None = None
    decimals: int | None = None  # None for an integer, which is compared exactly
    is_a_version: bool = False  # that this run's stack has
    is_a_truth: bool = False  # which old releases print as 0 or 1
    has_no_floor: bool = False  # however near to zero it is, only its relative error counts

    @property
    def is_finite(self) -> bool:
        return self.value is None or math.isfinite(self.value)


NOISE = Token("<noise>")


def versions_in(record: Record) -> set[str]:
    named = [record.setup.stack.torch, *record.observation.versions.values()]
    return {".".join(version.split(".")[:2]) for version in named}


def tokens_of(
    text: str, versions: Collection[str] = (), *, closely: bool = False
) -> tuple[Token, ...]:
    """`closely` keeps what is seldom a result: times, sizes, layers' classes and packages."""
    if closely:
        text = _MODULE.sub(_classes_in, text)
    else:
        text = _MODULE.sub("module", _WITHIN_A_PACKAGE.sub(r"\1", text))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = _SET.sub(lambda items: " ".join(sorted(map(str.strip, items[1].split(",")))), text)
    return tuple(_tokens(text, versions, closely))


def settings_in(text: str) -> dict[str, Token]:
    """Those of a printed module or optimizer, by name. Releases differ in which they list."""
    found: dict[str, set[str]] = {}
    for module in _MODULE.finditer(text):
        for name, values in _SETTING.findall(module[0]):
            words = (each if each.isalpha() else f"{float(each):g}" for each in values.split(", "))
            found.setdefault(name, set()).update(words)
    return {name: Token(", ".join(sorted(words))) for name, words in found.items()}


def _classes_in(module: re.Match[str]) -> str:
    """Each once, since newer releases fold layers that repeat."""
    names = re.findall(r"(?:^|\): (?:\d+ x )?)(\w+) ?\(", module[0])
    return " ".join(dict.fromkeys(names))


def _tokens(text: str, versions: Collection[str], closely: bool) -> Iterator[Token]:
    for found in _TOKEN.finditer(text):
        if found["noise"] or (found["measure"] and not closely):
            yield NOISE
        elif number := found["number"] or "".join(re.findall(_NUMBER, found["measure"] or "")[-1:]):
            digits, _, exponent = number.lower().partition("e")
            is_whole = number.lstrip("+-").isdigit()
            decimals = 0 if exponent else len(digits.partition(".")[2])
            word = number if is_whole and len(number) > 15 else ""  # more than a float can hold
            yield Token(word, float(number), None if is_whole else decimals, number in versions)
        elif found[0] in _TRUTH:
            yield Token(value=_TRUTH[found[0]], is_a_truth=True)
        else:
            yield Token(found[0])


def alike(one: Token, other: Token, tolerance: float) -> bool:
    if NOISE in (one, other) or (one.is_a_version and other.is_a_version):
        return True
    if one.value is None or other.value is None or (one.word and other.word):
        return one.word == other.word
    if not (one.is_finite and other.is_finite):
        return str(one.value) == str(other.value)
    printed = [each.decimals for each in (one, other) if each.decimals is not None]
    has_a_floor = not (one.has_no_floor or other.has_no_floor)
    if not printed or (not tolerance and (has_a_floor or len({*printed}) == 1)):
        return one.value == other.value
    # Two values that all but agree may still round to neighbouring figures.
    last_digit = 10 ** -min(printed) if min(printed) >= 3 else 0
    if has_a_floor:
        margin = max(tolerance / 10, last_digit)
    else:
        margin = last_digit if min(abs(one.value), abs(other.value)) >= 100 * last_digit else 0
    return math.isclose(one.value, other.value, rel_tol=tolerance, abs_tol=margin * 1.01)


def all_alike(one: Sequence[Token], other: Sequence[Token], tolerance: float) -> bool:
    pairs = zip(one, other, strict=False)
    return len(one) == len(other) and all(alike(a, b, tolerance) for a, b in pairs)
