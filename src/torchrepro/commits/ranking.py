"""Which commits may have changed a call in compiled code, by what the call ran and what they touch.

Nothing here is confirmed, and the lead of the best score is no measure of confidence.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise

from torchrepro.commits.commit import Commit
from torchrepro.commits.diffs import FileDiff, file_diffs
from torchrepro.commits.span import Span

MOST_SUSPECTS = 5
_SHORTLIST = 60  # only their tests are read, since those files are large
_COMPILED = (
    *("aten/src", "c10", "torch/csrc", "tools/autograd", "caffe2/perfkernels"),
    *(
        f":(exclude)*/{each}/*"
        for each in ("test", "vulkan", "metal", "mps", "hip", "miopen", "xpu")
    ),
)
_OF_CUDA = (
    ":(exclude)*.cu",
    ":(exclude)*.cuh",
    ":(exclude)*/cuda/*",
    ":(exclude)*/cudnn/*",
    ":(exclude)*/THC*",
)
_TESTS = ("test/*.py", "torch/testing/*.py")
_PHRASE = 3  # words
_AS_A_PART = 0.3
_ROLES = {
    *("out", "cpu", "cuda", "kernel", "impl", "template", "stub", "structured", "meta", "test"),
    *("forward", "backward", "self", "torch"),
}
# These are ops too, but only where a title writes them as code.
_PLAIN_ENGLISH = re.compile(r"(?i)(?<![.`:])\b(add|all|any|copy|set|to|type|where)\b(?![(`])")
_DERIVATIVES = re.compile(r"derivatives\.yaml|/Functions(Manual)?\.cpp")
# Each has ops and tests of the same names as eager torch's, and is no part of an eager call.
_SUBSYSTEM = re.compile(r"/(jit|quantized|distributed|onnx|api|lazy|deploy)/")


@dataclass(frozen=True)
class Clues:
    """Weights run from 0, for what any call shares, to 1."""

    ops: Mapping[str, float] = field(default_factory=dict)  # the call's own name among them
    functions: Mapping[str, float] = field(default_factory=dict)  # native ones that it entered
    sources: Mapping[str, float] = field(default_factory=dict)  # their files, without endings
    errors: Sequence[str] = ()  # that only one side raises
    script_words: frozenset[str] = frozenset()
    is_a_fix: bool = False
    is_on_cuda: bool = False
    is_backward: bool = False


@dataclass(frozen=True)
class Reason:
    weight: float
    words: str


@dataclass(frozen=True)
class Suspect:
    commit: Commit
    reasons: tuple[str, ...]  # the weightiest first


@dataclass
class _Candidate:
    commit: Commit
    files: list[FileDiff]
    reasons: list[Reason] = field(default_factory=list)

    @cached_property
    def definitions(self) -> set[str]:
        return {name for each in self.files for name in each.definitions}

    @cached_property
    def focus(self) -> float:
        """A sweep through many functions touches ours by chance."""
        return 1 / math.sqrt(1 + len(self.definitions) / 10)

    @property
    def score(self) -> float:
        return sum(each.weight for each in self.reasons)


def ranked(span: Span, clues: Clues) -> list[Suspect]:
    """Every commit that some clue points to, the likeliest first."""
    paths = (*_COMPILED, *(() if clues.is_on_cuda else _OF_CUDA))
    patches = span.repository.patches(span.in_effect, paths)
    diffs = ((each, [*file_diffs(patches.get(each.hash, ""))]) for each in span.in_effect)
    candidates = [_Candidate(commit, files) for commit, files in diffs if files]
    changed = Counter(name for each in candidates for name in each.definitions)
    touched = Counter(file.stem for each in candidates for file in each.files)
    for each in candidates:
        each.reasons += _by_functions(each, clues, changed)
        each.reasons += _by_files(each, clues, touched)
        if each.reasons or not all(_SUBSYSTEM.search(file.path) for file in each.files):
            each.reasons += _by_mentions(each, clues)
            each.reasons += _by_title(each, clues)
        each.reasons += _by_errors(each, clues)
    candidates = _in_order(candidates)
    shortlist = candidates[:_SHORTLIST]
    tests = span.repository.patches([each.commit for each in shortlist], _TESTS)
    for each in shortlist:
        each.reasons += _by_tests([*file_diffs(tests.get(each.commit.hash, ""))], clues)
    return [Suspect(each.commit, _in_words(each.reasons)) for each in _in_order(candidates)]


def _in_order(candidates: Iterable[_Candidate]) -> list[_Candidate]:
    return sorted((each for each in candidates if each.score), key=lambda each: -each.score)


def _in_words(reasons: Sequence[Reason]) -> tuple[str, ...]:
    ordered = sorted(reasons, key=lambda each: -each.weight)
    return tuple(each.words for each in ordered if each.weight >= ordered[0].weight / 10)


def _by_functions(candidate: _Candidate, clues: Clues, changed: Counter[str]) -> Iterator[Reason]:
    """One that many commits change says less of each."""
    entered = candidate.definitions & clues.functions.keys()
    weights = {name: clues.functions[name] / changed[name] ** 0.25 for name in entered}
    if names := sorted(weights, key=lambda name: (-weights[name], name)):
        total = sum(weights[name] / 3**place for place, name in enumerate(names))
        listed = ", ".join(names[:3])
        yield Reason(total * candidate.focus, f"it changes {listed}, which the call ran")


def _by_files(candidate: _Candidate, clues: Clues, touched: Counter[str]) -> Iterator[Reason]:
    weight, path = max(
        (clues.sources.get(each.stem, 0) / touched[each.stem] ** 0.25, each.path)
        for each in candidate.files
    )
    if weight:
        name = path.rpartition("/")[2]
        yield Reason(0.5 * weight * candidate.focus, f"it changes {name}, in which the call ran")


def _by_mentions(candidate: _Candidate, clues: Clues) -> Iterator[Reason]:
    """An inlined function is never entered, but it or its file is often named after the op."""
    own = {op: weight for op, weight in clues.ops.items() if weight == 1}
    weight, op = _best_named(
        own, [*candidate.definitions, *(each.stem for each in candidate.files)]
    )
    if weight:
        yield Reason(0.25 * weight * candidate.focus, f"it changes code that is named after {op}")
    formulas = (each for each in candidate.files if _DERIVATIVES.search(each.path))
    weight, op = _best_named(own, [name for each in formulas for name in each.definitions])
    if weight and clues.is_backward:
        yield Reason(weight * candidate.focus, f"it changes the derivative of {op}")


def _by_title(candidate: _Candidate, clues: Clues) -> Iterator[Reason]:
    words = re.findall(r"\w+", _PLAIN_ENGLISH.sub("", candidate.commit.title))
    # "batch norm" names batch_norm.
    weight, op = _best_named(clues.ops, [*words, *map("_".join, pairwise(words))])
    if weight:
        yield Reason(0.6 * weight, f"its title names {op}")
        if clues.is_a_fix and {"fix", "fixes", "fixed", "bug", "bugfix"} & {*map(str.lower, words)}:
            yield Reason(0.3 * weight, "its title calls it a fix")


def _by_errors(candidate: _Candidate, clues: Clues) -> Iterator[Reason]:
    if not clues.errors:
        return
    added = _phrases(
        " ".join(line for each in candidate.files for line in each.added if '"' in line)
    )
    removed = _phrases(
        " ".join(line for each in candidate.files for line in each.removed if '"' in line)
    )
    for wanted in filter(None, map(_phrases, clues.errors)):
        # Words that it both adds and removes were only moved.
        share = (len(wanted & (added ^ removed)) + len(wanted & added & removed) / 4) / len(wanted)
        if share:
            weight = math.sqrt(share * candidate.focus)
            yield Reason(
                weight, f"its diff has {'the' if share > 0.5 else 'some of the'} error's words"
            )


def _by_tests(files: Sequence[FileDiff], clues: Clues) -> Iterator[Reason]:
    lines = [line for each in files for line in (*each.added, *each.removed)]
    words = {*re.findall(r"\w+", " ".join(lines))}.union(*(each.definitions for each in files))
    weight, _ = _best_named(clues.ops, words)
    used = len(clues.script_words & words) / max(len(clues.script_words), 1)
    if weight:
        share = 0.6 * weight + 0.4 * used
        yield Reason(0.7 * share / math.sqrt(1 + len(lines) / 200), "it changes tests of the op")


def _best_named(ops: Mapping[str, float], identifiers: Iterable[str]) -> tuple[float, str]:
    """The weightiest op that one of them names. max_out is max, and max_pool only begins so."""
    cores = {*map(_core, identifiers)}
    within = "".join(cores)
    found = (
        (weight * (1 if _core(op) in cores else _AS_A_PART * (_core(op) in within)), op)
        for op, weight in ops.items()
        if _core(op).strip()
    )
    return max(found, default=(0, ""))


@lru_cache(maxsize=100_000)
def _core(identifier: str) -> str:
    """The same for max_pool1d, MaxPool1d and max_pool1d_out_cpu: its words, between spaces."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+[dD]?", identifier)
    return f" {' '.join(each for each in map(str.lower, words) if each not in _ROLES)} "


def _phrases(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"[a-z_]+", text.lower())
    return {tuple(words[at : at + _PHRASE]) for at in range(len(words) - _PHRASE + 1)}
