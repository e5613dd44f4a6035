"""Reading the text of scripts and manifests, and keeping it as text wherever it is shown."""

import json
import re
from collections.abc import Iterable

from torchrepro.errors import UsageError

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|.)")
_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def decoded(data: bytes, name: object) -> str:
    """UTF-8, UTF-16 or UTF-32. Any other encoding would be a guess, and may change a script."""
    try:
        return with_plain_newlines(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{name} is not UTF-8 text: line {line} has the byte {error.object[error.start]:#x}. "
            "Save it as UTF-8 in your editor, or with `iconv -f ITS-ENCODING -t utf-8`."
        ) from None


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def printable(text: str) -> str:
    """Without escape sequences, and with other control characters replaced."""
    text = with_plain_newlines(_ESCAPE_SEQUENCE.sub("", text))
    return _CONTROL.sub("\ufffd", text)


def one_line(text: str, limit: int = 300) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def count_of(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def listed(names: Iterable[str]) -> str:
    """As in "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
