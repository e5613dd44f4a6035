"""What a report says that it ran on: torch, Python, other packages and GPUs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from torchrepro.issues import phrases
from torchrepro.issues.comments import comments_in
from torchrepro.issues.environment import cpu_in, gpu_memory_in
from torchrepro.issues.issue import Versions
from torchrepro.issues.limits import MOST_RELEASES, PastALimitError
from torchrepro.issues.passages import Passage, sentences_of

_NUMBER = (
    r"(?P<version>(?:0\.[1-5]|1\.1?\d|2\.\d{1,2}|3\.[0-4])(?:\.\d{1,2})?(?!\d)"
    r"(?:\.?(?:a|b|rc|dev|post)\d+)*(?:\+[a-z0-9]+(?:\.[a-z0-9]+)*)?)"
)
_COMPARED = r"""[) ]*(?:[<>!]=|<|(?:>|==) *['"])"""  # as a script's guard does
_VISION = r"0\.([5-9]|[1-9]\d)(\.\d)?\b"
_TORCH = r"(?<![\w.-])(?:py)?torch"
# From the most to the least explicit.
_STATED = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        rf"{_TORCH} version[*`]*(?: ?\([^)\n]*\))?[*`]* ?[:=|][ *`'\"]*"
        rf"(?:(?:py)?torch[ =-]*)?v?{_NUMBER}",
        rf"^[ |*`-]*(?:\[\w+\] +)?{_TORCH}[*`]* *(?:==|:|\||  +|=)[ *`'\"]*v?{_NUMBER}",
        rf"^[ *`-]*{_TORCH} ?v?{_NUMBER}[`*,. ]*$",
        rf"^\| *{_TORCH}(?: version)? *\|.*\n[-:| ]+\n\|[ *`]*v?{_NUMBER}",  # a table's column
        rf"torch\.__version__(?!{_COMPARED})\W{{0,20}}(?:Out\[\d+\]: *'?)?(?:is +`?)?{_NUMBER}",
    )
]
_ALONE = re.compile(rf"[ `*]*v?{_NUMBER}[`*.]*(?:\n|$| \()")  # under the heading "Versions"
_IN_PASSING = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_TORCH}(?:==|=|:| +|-)v?{_NUMBER}",
        rf"(?m)^{_NUMBER}(?<=\d\d\d)$",  # printed by the script, with its build
        rf"torch\.__version__ *== *['\"]{_NUMBER}",
        rf"download\.pytorch\.org/\S*?torch-{_NUMBER}",
    )
]
_MENTION = re.compile(
    rf"(?<![\w./])v?{_NUMBER}(?:\.[x*])?(?![\w%]|\.\d| ?(?:x|s|ms|sec\w*|[GM]i?B)\b)"
)
_OF_TORCH = re.compile(rf"{_TORCH}[`*]*(?: versions?| release| nightly| is|[ =<>:(`*-])*$", re.I)
_OF_SOMETHING = re.compile(
    r"(?:^|\b(?:on|in|with|from|to|since|under|and|or|using|than|until|before|after|of|vs|both"
    r"|versions?|releases?|nightly|stable|latest|for|but|not|while|whereas)|[,(/>])[ `*'\"]*$",
    re.IGNORECASE,
)
_OTHER_PRODUCT = re.compile(
    r"(?:python|cuda|cudnn|numpy|nccl|triton|rocm|macos|ubuntu|transformers|torch\w+|onnx\w*|scipy"
    r"|lightning)\W*(?:version\W*)?(?:from |to )?(?:[\d.]+ *(?:to|and|or|,) *)?$",
    re.IGNORECASE,
)
_TEMPLATES_EXAMPLE = re.compile(r"\(e\.g\.,? [^)]{0,20}\)")
_PYTHON = re.compile(
    r"\bpython(?: version)?[*`]* ?[:=|]?[ *`=]*v?(3\.\d{1,2})\b|/python(3\.\d{1,2})/", re.IGNORECASE
)
_LISTED = re.compile(
    r"^[ *-]*(?:\[\w+\] +)?`?([A-Za-z][\w.-]*)`?(?:==| version: +|: +| {2,}| (?=\d+\.\S+ *$))"
    r"`?(\d[\w.+]*)",
    re.M,
)
_NUMPY = re.compile(r"\b(numpy)(?:==|[ -]v?)([12]\.\d+\.\d+)", re.IGNORECASE)
_PYTHON_AND_TORCH = re.compile(
    r"python (?:&|and) pytorch versions?[^:\n]*:[ *]*(?:python )?(3\.[\d.]*\d)(?:[ ,&/]|and)+",
    re.IGNORECASE,
)
_ELSEWHERE = re.compile(
    r"^[ *-]*(?:OS|Platform)\b[^:\n]*:[ *]*(mac ?os|Microsoft Windows|Windows)"
    r"|^(ROCM) used to build PyTorch: \d|^OS: .*\((aarch64|arm64|ppc64le|s390x)\)",
    re.IGNORECASE | re.MULTILINE,
)


def versions_in(text: str, passages: Sequence[Passage], uses_vision: bool = False) -> Versions:
    """`text` is the whole report."""
    whole, text = text, _spelled_out("\n".join(line[:400] for line in text.split("\n")))
    prose = [
        _spelled_out(each.text)
        for each in passages
        if not (each.is_block or phrases.is_a_wish("", each.heading))
    ]
    torch, good, also_named = _torch_releases(text, prose, passages, uses_vision)
    python = min(_PYTHON.finditer(text), key=lambda each: "ersion" not in each[0], default=None)
    elsewhere = _ELSEWHERE.search(text)
    numpy = _NUMPY.findall("\n".join(prose))[:1]
    packages = [*_LISTED.findall(text), *_printed_versions(text).items(), *numpy]
    return Versions(
        torch,
        good,
        python and (python[1] or python[2]),
        {canonicalize_name(name): version for name, version in reversed(packages)},
        _gpus(text),
        next(filter(None, elsewhere.groups())) if elsewhere else "",
        also_named,
        gpu_memory_in(whole),
        cpu_in(whole),
    )


def with_later_versions(posts: Sequence[Versions]) -> Versions:
    """What the first post leaves open is taken from the next that says it."""
    first = posts[0]
    machine = next((each for each in posts if each.torch), first)
    found = machine if machine.python and not first.python else first
    named = [version for each in posts for version in (each.torch, *each.also_named) if version]
    working = (each.good for each in posts if each.good)
    # That it works for somebody else on the same release says nothing of releases.
    good = first.good or next((e for e in working if not is_same(e, machine.torch or "0")), None)
    others = (each for each in named if not is_same(each, machine.torch or ""))
    also_named = [*first.also_named, *(e for e in others if not is_same(e, good or "0"))]
    return replace(found, torch=machine.torch, good=good, also_named=(*dict.fromkeys(also_named),))


def _torch_releases(
    text: str, prose: Sequence[str], passages: Sequence[Passage], uses_vision: bool
) -> tuple[str | None, str | None, tuple[str, ...]]:
    """The one with the bug, the nearest that is said to work, and the others that are named."""
    mentions = [each for paragraph in prose for each in mentions_in(paragraph)]
    mentions = [*dict.fromkeys(mentions)]
    if len(mentions) > MOST_RELEASES:
        raise PastALimitError(f"names over {MOST_RELEASES} releases")
    good, bad, neutral = ([v for v, stance in mentions if stance == each] for each in (1, -1, 0))
    answers = [each.text for each in passages if re.search("(?i)version|environ", each.heading)]
    stated = _stated_releases(text, answers)
    in_passing = [found["version"] for each in _IN_PASSING for found in each.finditer(text)]
    working = [each for each in good if not any(is_same(each, other) for other in bad)]
    candidates = [*dict.fromkeys([*stated, *bad, *neutral, *in_passing])]
    torch = _likeliest(candidates, stated, [*bad, *neutral], working)
    torch = torch or _by_its_torchvision(text, answers if uses_vision else ())
    torch = torch or _blamed_in_a_comment(passages)
    others = [each for each in working if not torch or not _is_exactly(each, torch)]
    nearest = min(others, key=lambda each: _distance(each, torch or each), default=None)
    also = (c for c in candidates if not any(is_same(c, known) for known in [*working, torch or c]))
    return torch, nearest, tuple(dict.fromkeys(also))


def _stated_releases(text: str, answers: Sequence[str]) -> list[str]:
    stated = [found["version"] for pattern in _STATED for found in pattern.finditer(text)]
    stated += [found["version"] for found in map(_ALONE.match, answers) if found]
    return [*stated, *filter(None, [_printed_versions(text).get("torch")])]


def _likeliest(named: list[str], stated: list[str], told: list[str], good: list[str]) -> str | None:
    """The environment is sometimes collected after going back to the release that works."""
    believed = (each for each in named if not any(_is_exactly(each, other) for other in good))
    torch = next(believed, None) or next(iter(stated), None)
    torch = next((each for each in stated if torch and is_same(each, torch)), torch)
    if torch and _is_a_build(torch):  # a release that has the bug too can be run as it is
        return next((each for each in told if _is_a_release(each, good)), torch)
    return torch


def is_same(one: str, other: str) -> bool:
    """1.12 may mean 1.12.1, and 1.12.1+cu116 is it."""
    return all(a == b for a, b in zip(_numbers(one), _numbers(other), strict=False))


def mentions_in(paragraph: str) -> Iterator[tuple[str, int]]:
    """Each release of torch that it names, with 1 if that works and -1 if it fails."""
    for sentence in sentences_of(_TEMPLATES_EXAMPLE.sub("", paragraph)):
        before = 0
        for clause in _clauses(sentence):
            own = phrases.stance(_MENTION.sub("", clause))
            if not own and re.search(r"\bnot\b|n't\b", clause):  # "fails on 2.1 but not on 2.0"
                own = -before
            for found in _MENTION.finditer(clause):
                lead = clause[: found.start()]
                if _OF_TORCH.search(lead[-60:]) or _is_a_bare_release(found, lead, own, sentence):
                    yield found["version"], _placed(lead, clause[found.end() :], own)
            before = own or before


def _spelled_out(text: str) -> str:
    """For "PT2.1", and for a template's one field for both Python and torch."""
    text = _PYTHON_AND_TORCH.sub(r"Python version: \1, PyTorch version: ", text)
    return re.sub(r"\bPT ?([12])[.,](?=\d)", r"PyTorch \1.", text)


def _blamed_in_a_comment(passages: Sequence[Passage]) -> str | None:
    comments = (comments_in(each.text).split("\n") for each in passages if each.is_block)
    mentions = (each for lines in comments for line in lines for each in mentions_in(line))
    return next((version for version, stance in mentions if stance < 0), None)


def _clauses(sentence: str) -> Iterator[str]:
    """A comma or "and" parts two clauses only if each passes its own judgement."""
    for clause in phrases.CLAUSES.split(sentence):
        held = ""
        for part in re.split(r"(?=, | and | \(| - )", clause):
            judged = phrases.stance(part) or re.search(r"\bnot\b|n't\b", part)
            is_a_contrast = part.startswith(" and ") and _MENTION.search(part)
            if judged and _MENTION.search(held) and (phrases.stance(held) or is_a_contrast):
                yield held
                held = ""
            held += part
        yield held


def _is_a_bare_release(found: re.Match[str], lead: str, stance: int, sentence: str) -> bool:
    if _OTHER_PRODUCT.search(lead[-60:]) or not _OF_SOMETHING.search(lead[-60:]):
        return False
    is_unmistakable = found[0].startswith("v") or found["version"].count(".") > 1
    is_in_context = re.search(
        r"torch|version|release|stable|nightly|grad(e|ing)|updat|regress", sentence, re.I
    )
    is_a_place = stance and re.search(r"(^|\b(on|in|since|under|with))[ `*]*$", lead, re.I)
    if found["version"].startswith("3.") or re.search(r"\b(lr|value|scale|eps|p)\b", lead[-25:]):
        return False
    return bool(is_unmistakable or is_a_place or (is_in_context and found[0][0] != "0"))


def _placed(lead: str, rest: str, stance: int) -> int:
    """The small words beside a version can turn what its clause says."""
    lead = re.sub(r"(?i)((py)?torch|versions?|release|[ =`*])+$", "", lead[-120:]).lower()
    if re.search(r"(downgrad|revert|roll\w* back|going back)\w*.*\bto$", lead):
        return 1
    if re.search(r"(downgrad|revert)\w*.*\bfrom$", lead):
        return -1
    if re.search(r"(upgrad|updat|bump|mov|switch|migrat|regress|go)\w*.*\bfrom$", lead):
        return 1 if stance <= 0 else -1
    if re.search(r"\b(than|compared (to|with)|unlike|relative to|used to \w+ (in|on))$", lead):
        return 1 if stance <= 0 else -1
    if re.search(r"\b(before|prior to|until)$|<$", lead):
        return -stance
    if re.search(r"(upgrad|updat|bump)\w*.*\bto$|\bsince$", lead) and stance <= 0:
        return -1
    return stance


def _is_exactly(one: str, other: str) -> bool:
    """A nightly of 2.5 may have a bug that 2.5 has not."""
    return is_same(one, other) and _is_a_build(one) == _is_a_build(other)


def _printed_versions(text: str) -> dict[str, str]:
    """Where the script prints versions with no label, they come in its order."""
    names = re.findall(r"print\((\w+)\.__version__\)", text)
    versions = re.findall(r"(?m)^ *(\d+\.\d+\.\d[\w.+]*) *$", text)
    return dict(zip(names, versions, strict=True)) if len(names) == len(versions) else {}


def _is_a_build(version: str) -> bool:
    return bool(re.search("a0|dev|rc", version))


def _is_a_release(version: str, good: Sequence[str]) -> bool:
    is_whole = len(_numbers(version)) == 3 and not _is_a_build(version)
    return is_whole and not any(is_same(version, each) for each in good)


def _by_its_torchvision(text: str, answers: Sequence[str]) -> str | None:
    """From 0.5 on, each torchvision series is made for one of torch's."""
    stated = [re.search(rf"(?i)torchvision(?: version)?[ =:`*]+v?{_VISION}", text)]
    stated += [re.match(rf"[ `*]*v?{_VISION}", each) for each in answers]
    for found in filter(None, stated):
        minor = int(found[1])
        series = f"2.{minor - 15}" if minor >= 15 else f"1.{minor - 1}"
        return series + (found[2] or "" if minor > 15 else "")  # older patches do not keep step
    return None


def _numbers(version: str) -> list[int]:
    found = re.match(r"[\d.]*\d", version)
    return [int(part) for part in found[0].split(".")] if found else []


def _distance(one: str, other: str) -> int:
    ranks = [sum(n * 100 ** (2 - i) for i, n in enumerate(_numbers(v))) for v in (one, other)]
    return abs(ranks[0] - ranks[1])


def _gpus(text: str) -> tuple[str, ...] | None:
    cards = dict(re.findall(r"\bGPU (\d+): +([^\n(]+)", text))
    if re.search(r"Is CUDA available: *(False|No)\b", text):
        return ()
    return tuple(name.strip() for name in cards.values()) or None
