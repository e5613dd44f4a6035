"""Finding a user's words in a text. They may be a regular expression, or pasted from an error."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from string import ascii_lowercase

from torchrepro.errors import UsageError
from torchrepro.quiet import ignoring_warnings

_PIECE = re.compile(
    r"(?P<escape>\\.)"
    r"|(?P<brackets>\[(?:\\.|[^\]\\])*\]?)"
    r"|(?P<aside>\((?![?])[^()\[\]\\|*+?]*\)(?![*+?{]))"
    r"|(?P<bar>\|\||(?<= )\|(?=[:=,]))"
    r"|(?P<point>(?<=\d)\.(?=\d))"
)
_FILE_NAME = re.compile(r"[\w./~+-]*\w\.(?:py|pyx|ipynb|cpp|cuh|cu|cc|c|h|so)\b")
_OWN_FRAME = re.compile(r' *File "", line \d+, in ')
_SHORT_WORD = 4


def check_words(words: str) -> None:
    if any(reading.search("") for reading in _readings(words)):
        raise UsageError(f"{words!r} matches any output. Give words from the error.")


def find_words(words: str, text: str) -> re.Match[str] | None:
    """The first place where the words stand for themselves, and not within something else."""
    found = (match for reading in _readings(words) for match in reading.finditer(text))
    return next((match for match in found if not _is_accident(words, match)), None)


@lru_cache(maxsize=256)
def _readings(words: str) -> list[re.Pattern[str]]:
    """As a regular expression, if it is one, and as plain words."""
    readings = [re.compile(re.escape(words))]
    with suppress(re.error, OverflowError, RecursionError), ignoring_warnings(__name__):
        readings.insert(0, re.compile(_PIECE.sub(_as_meant, words), re.MULTILINE))
    return readings


def _as_meant(piece: re.Match[str]) -> str:
    """Escapes what an error's text often holds and a pattern would have no use for."""
    if piece["escape"] or (piece["brackets"] and _is_character_class(piece)):
        return piece[0]
    is_a_pattern = re.search(r"\\|\.[*+]|[|^$]", piece.string)
    if piece["aside"] and (is_a_pattern or re.search("[A-Za-z]", piece[0])):
        return rf"\(?{piece[0]}\)?"  # it may be a group
    return re.escape(piece[0])


def _is_character_class(piece: re.Match[str]) -> bool:
    """[0-9] and [Ee] are; [2, 3], [64] and [Errno 2] are not."""
    inside, after = piece[0][1:-1], piece.string[piece.end() : piece.end() + 1]
    if inside.startswith("^") or "\\" in inside or (after and after in "*+?{"):
        return True
    if re.search("[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9]", inside) and ", " not in inside:
        return True
    if len(inside) < 2 or len(set(inside)) < len(inside):
        return False
    if inside.isdigit():
        is_a_usual_size = inside in ("16", "24", "48", "128", "256")
        return [*inside] == sorted(inside) and not is_a_usual_size
    if inside.isalpha():
        return len(inside) == 2 or after.isalpha() or inside.lower() in ascii_lowercase
    return not any(map(str.isalnum, inside))


def _is_accident(words: str, match: re.Match[str]) -> bool:
    text, (start, end) = match.string, match.span()
    before, found, after = text[max(start - 2, 0) : start], match[0], text[end : end + 2]
    if words[-1].isdigit() and found[-1:].isdigit():
        is_decimal = re.search(r"\d\.\d+$", found)
        if re.match(r"\d" if is_decimal else r"\.?\d", after):
            return True
    if words[0].isdigit() and found[:1].isdigit() and re.search(r"\d\.?$", before):
        return True
    if words.isalpha() and len(words) <= _SHORT_WORD and _within_a_word(before, found, after):
        return True
    return any(low <= start and end <= high for low, high in _names_on_the_line(match))


def _within_a_word(before: str, found: str, after: str) -> bool:
    """nan is not in "nanoseconds" or "test_nan", but CUDA is in "CUDA_ERROR" and "CUDAGraph"."""
    if found.islower():
        return bool(re.search("[A-Za-z_]$", before) or re.match("[a-z_]", after))
    return False


def _names_on_the_line(match: re.Match[str]) -> Iterator[tuple[int, int]]:
    """Where files and the script's functions are named. Words that hold a file's ending mean it."""
    text = match.string
    start = text.rfind("\n", 0, match.start()) + 1
    end = (text.find("\n", match.start()) + 1 or len(text) + 1) - 1
    if frame := _OWN_FRAME.match(text, start, end):
        yield frame.end(), end
    if "/" not in match[0]:
        for name in _FILE_NAME.finditer(text, max(start, match.start() - 300), end):
            if name.start() > match.end():
                break
            yield name.start(), name.start() + name[0].rindex(".")
