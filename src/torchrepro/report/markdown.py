"""Templates, and the filters that keep foreign text as text."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cache, partial
from html import escape

import jinja2

from torchrepro.credentials import without_credentials
from torchrepro.text import one_line, printable

COMMENT_LIMIT = 65_536  # characters, on GitHub
_LEAST_BLOCK = 500
_BLOCK = re.compile(r"^((`{3,})\w*\n)(.*?)\n\2$", re.MULTILINE | re.DOTALL)
_BLOCK_OR_PICTURE = re.compile(_BLOCK.pattern + r"|^!\[[^\n]*\]\([^\n]*\)\n+", _BLOCK.flags)
_SPECIAL = re.compile(r"[\\`*\[\]]|(?<![^\W_])_|_(?![^\W_])|^[#+-](?![\d])")
_NOT_ESCAPED_BY_MKDOCS = re.compile(r"[|~$]|^[=%:]")  # the last two open blocks in MyST
# An issue's number, an address or an emoji's name. Only code stops GitHub from linking one.
_LINKED_BY_GITHUB = re.compile(
    r"(?<![\w./-])((?:[\w./-]*+#\d+|(?i:gh)-\d+|(?:https?://|www\.)[^\s`]*[\w/]|:[a-z][\w+-]*+:)"
    r"(?:#\d+|:[a-z][\w+-]*+:)*+)"
)
_LIST_NUMBER = re.compile(r"^(\d+)(?=[.)]( |$))")


def plain(text: object) -> str:
    """One line in which nothing is markup, and nothing becomes a link."""
    return _with_code(_LINKED_BY_GITHUB.split(one_line(str(text), 2000)))


def _escaped(text: str) -> str:
    line = _SPECIAL.sub(r"\\\g<0>", one_line(text, 2000))
    line = escape(_LIST_NUMBER.sub(r"\1\\", line), quote=False)
    line = _NOT_ESCAPED_BY_MKDOCS.sub(lambda found: f"&#{ord(found[0])};", line)
    return line.replace("@", "@&#8203;")  # a pasted report mentions nobody


def code(text: object) -> str:
    line = one_line(str(text), 400)
    fence = "`" * (_longest_backtick_run(line) + 1)
    padding = " " if "`" in line else ""
    return f"{fence}{padding}{line}{padding}{fence}" if line else ""


def prose(text: str) -> str:
    """A manifest's sentence: `code` stays code, and nothing else is markup."""
    return _with_code(re.split(r"`([^`]+)`", " ".join(text.split())))


def _with_code(pieces: Sequence[str]) -> str:
    """Every second one is code."""
    return "".join(
        code(piece) if index % 2 else _spaced_like(piece) for index, piece in enumerate(pieces)
    )


def block(text: str, language: str = "text") -> str:
    body = printable(text).strip("\n")
    fence = "`" * max(3, _longest_backtick_run(body) + 1)
    return f"{fence}{language}\n{body}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Cells are markdown already. In a table even a pipe within code needs its backslash."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)


def _cell(markdown: str) -> str:
    return re.sub(r"(?<!\\)\|", r"\\|", _paragraph(markdown))


def _paragraph(markdown: str) -> str:
    """Lets a template spread one paragraph over several lines."""
    return " ".join(filter(None, map(str.strip, markdown.split("\n"))))


def value(fact: object) -> str:
    return code(fact if isinstance(fact, str) else json.dumps(fact, ensure_ascii=False))


def render(template: str, **context: object) -> str:
    text = _environment().get_template(template).render(**context)
    return without_credentials(text.strip("\n")) + "\n"


def fitted(template: str, **context: object) -> str:
    """A report that is meant to be pasted: its code blocks are cut until it fits a comment."""
    return _within_a_comment(render(template, **context))


def for_pasting(report: str) -> str:
    """Without the pictures, which lie in other files. Code blocks may hold what looks like one."""
    return _within_a_comment(
        _BLOCK_OR_PICTURE.sub(lambda found: found[0] if found[1] else "", report)
    )


def _within_a_comment(whole: str) -> str:
    text, room = whole, COMMENT_LIMIT
    while len(text) > COMMENT_LIMIT and (room := room * 3 // 4) > _LEAST_BLOCK:
        text = _BLOCK.sub(partial(_shortened, room=room), whole)
    return text


def _shortened(found: re.Match[str], room: int) -> str:
    opening, fence, body = found.groups()
    if len(body) <= room:
        return found[0]
    head, tail = body[: room // 2], body[-room // 2 :]
    gap = f"[{len(body) - len(head) - len(tail)} characters left out, to fit a GitHub comment]"
    return f"{opening}{head}\n{gap}\n{tail}\n{fence}"


@cache
def _environment() -> jinja2.Environment:

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("torchrepro.report"),
        autoescape=jinja2.select_autoescape(["svg.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"plain": plain, "code": code, "prose": prose, "block": block}
    environment.filters |= {
        "cell": _cell,
        "paragraph": _paragraph,
        "value": value,
        "one_line": one_line,
    }
    return environment


def _spaced_like(piece: str) -> str:
    if not piece.strip():
        return piece
    return " " * piece.startswith(" ") + _escaped(piece) + " " * piece.endswith(" ")


def _longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
