"""Where a report quotes a message, whole or in part. Paths and numbers differ between machines."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

from torchrepro.issues.complaints import PROSE_RESUMES

_PATH = re.compile(r"[/\\].*\.\w|\w\.(?:cpp|cuh|cu|cc|c|h|py)\b")
_WORD = re.compile(r"(?<!\w)[^\W\d]\w*")
_SAYS_NOTHING = re.compile(r"an?|the|at|[a-z]\d+")
_OF_ANY_ASSERTION = re.compile(r"INTERNAL ASSERT FAILED|please report a bug to PyTorch\.?", re.I)
_SENTENCE_ENDS = re.compile(r"(?<=[\w)'`])\. +[A-Z]")
_CUT_OFF = re.compile(r"[^\w\n]{0,6}?(?:\.\.\.|…|<\w)")
_OPENS = re.compile(r"(?:^|Error:|Exception:|Warning:|\.\.\.|…|[`\"“]\Z)\W*\Z")
_DISTINCTIVE = 20  # letters
_LONGEST = 1000  # characters of a message


@dataclass(frozen=True)
class Quotation:
    start: int  # in the report's text
    theirs: str
    ours: str  # the same stretch of the message


def quotation_of(kind: str, message: str, text: str, *, is_prose: bool) -> Quotation | None:
    """It counts if the report has all of the message, or all that it quotes is in the message."""
    message = message[:_LONGEST]
    (ours, our_spans), (theirs, spans) = _words(message), _words(text)
    if not {*ours} & {*theirs}:
        return None
    sentence = _SENTENCE_ENDS.search(_OF_ANY_ASSERTION.sub(_blank, message), 2 * _DISTINCTIVE)
    in_a_sentence = sum(end <= sentence.start() for _, end in our_spans) if sentence else len(ours)
    first, at, size = SequenceMatcher(None, ours, theirs, autojunk=False).find_longest_match()
    (start, _), (_, end) = spans[at], spans[at + size - 1]
    before, after = text[max(start - 200, 0) : start].rpartition("\n")[2], text[end : end + 200]
    is_whole = first == 0 and size >= in_a_sentence
    is_named = bool(kind) and kind in f"{before} {after[:40]}"
    is_long = sum(map(len, ours[first : first + size])) + size > _DISTINCTIVE
    if is_whole:
        counts = is_long or (is_named and (size > 1 or _ends(after, "", is_prose=is_prose)))
    else:
        following = "".join(ours[first + size : first + size + 1])
        begins = first == 0 or (size >= 5 and _OPENS.search(before))
        ends = not following or _ends(after, following, is_prose=is_prose)
        has_enough = len(text[start:end].split()) >= 4 - is_named and (is_long or is_named)
        counts = bool(begins and ends and has_enough)
    low = our_spans[first][0] if first else 0
    high = our_spans[first + size - 1][1] if ours[first + size :] else len(message)
    rest = re.match(r"[^\n`]*", after) if not ours[first + size :] else None
    opening = re.search(rf"(?i){re.escape(message[: our_spans[0][0]])}\Z", before)
    quoted = (
        (opening[0] if opening and not first else "")
        + text[start:end]
        + (rest[0][: len(message) - our_spans[-1][1]] if rest else "")
    )
    return Quotation(start, quoted, message[low:high]) if counts else None


def _ends(after: str, following: str, *, is_prose: bool) -> bool:
    """Whether the quotation ends here, or in the middle of the message's `following` word."""
    rest = _words(after.partition("\n")[0])[0]
    if not rest or _CUT_OFF.match(after) or (len(rest) == 1 and following.startswith(rest[0])):
        return True
    return is_prose and bool(
        re.match(r"[^\w\s]{0,4}?[`\"”*)]", after) or PROSE_RESUMES.match(after)
    )


@lru_cache(maxsize=1024)
def _words(text: str) -> tuple[tuple[str, ...], tuple[tuple[int, int], ...]]:
    """With where each stands."""
    text = _OF_ANY_ASSERTION.sub(_blank, text)
    text = re.sub(
        r"\S+", lambda each: _blank(each) if _PATH.search(each[0][:300]) else each[0], text
    )
    found = [each for each in _WORD.finditer(text) if not _SAYS_NOTHING.fullmatch(each[0].lower())]
    return tuple(each[0].lower() for each in found), tuple(each.span() for each in found)


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])
