"""A report's markdown, as a list of blocks and paragraphs that know what leads up to them."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TYPE_CHECKING

from torchrepro.issues.limits import MOST_LEVELS, MOST_LINES, MOST_PIECES, PastALimitError
from torchrepro.issues.statements import end_of_statement, is_code, looks_like_code
from torchrepro.source.pasted import ODD_SPACES
from torchrepro.text import printable

if TYPE_CHECKING:
    from markdown_it.token import Token

_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_PRE = re.compile(
    r"<pre[^<>]*+>\s*+(?:<code[^<>]*+>)?((?:(?!<pre).)*?)(?:</code>\s*+)?</pre>"
    r"|<code>([^<\n]*+\n(?:(?!<code).)*?)</code>",
    re.DOTALL | re.IGNORECASE,
)
_TAG = re.compile(r"</?(?:details|summary|p|br|b|i|em|strong|div|h\d)\b[^<>]*>", re.IGNORECASE)
_FENCE_AFTER_TEXT = re.compile(r"^([ >]*+)([^`\n]++)(`{3,}(?:py\w*)?) *$", re.MULTILINE)
_CODE_ON_THE_FENCE = re.compile(
    r"^( *)(`{3,}) *(?:python +)?(?=import |from \S+ import|>>> |Traceback|\w+Error: |def |class )"
    r"([^`\n]*)$",
    re.MULTILINE,
)
_LOOSE_START = re.compile(
    r"( {0,3})`{0,2}(>>> |In \[\d*\]: |import [\w.]+( as \w+|[,;].*)? *$|from [\w.]+ import "
    r"|class \w+.*: *$|def \w+\(|@torch\.|(\w+(, \w+)* *= *)?(torch|nn|np|F)\.[\w.]+\(.*\)`* *$)"
)
_SET_ASIDE = re.compile(r"\uffff(\d+)\s*")  # `printable` leaves no such character
_LONGEST_SENTENCE = 1000
_PROMPT = re.compile(r">>> |In \[\d*\]: ")
_LABEL = re.compile(r"(?:\*\*|__)([^*\n]{3,60})(?:\*\*|__):?")


@dataclass(frozen=True)
class Passage:
    text: str  # a paragraph's is its markdown
    is_block: bool
    language: str = ""
    heading: str = ""
    lead: str = ""  # the paragraph just above it
    is_title: bool = False
    trail: str = ""  # of a block: the paragraph just below it
    post: int = 0  # 0 is the description, and the others are comments


def passages_of(markdown: str) -> list[Passage]:
    set_aside: list[str] = []
    text = _with_code_set_aside(markdown, set_aside)
    if (mended := _FENCE_AFTER_TEXT.sub(_fence_on_its_own_line, text)) != text:
        text = _with_code_set_aside(mended, set_aside)
    text = _with_plain_fences(text)
    tokens = _parse(text)
    if (fenced := _with_loose_code_fenced(text, tokens)) != text:
        tokens = _parse(fenced)
    passages: list[Passage] = []
    heading = lead = ""
    for before, token in zip([None, *tokens], tokens, strict=False):
        content = _SET_ASIDE.sub(lambda found: set_aside[int(found[1])], token.content)
        if token.type in ("fence", "code_block"):
            language = "".join(token.info.lower().split()[:1])
            passages.append(Passage(content, True, language, heading, lead))
            lead = ""
        elif token.type == "inline" and (words := _TAG.sub("", content).strip()):
            is_heading = before is not None and before.type == "heading_open"
            is_title = is_heading and not passages
            label = _LABEL.fullmatch(words.partition("\n")[0])
            heading = "" if is_title else words if is_heading else label[1] if label else heading
            if passages and passages[-1].is_block and not is_heading:
                passages[-1] = replace(passages[-1], trail=words)
            passages.append(Passage(words, False, "", heading, lead, is_title))
            lead = "" if is_title else words
    return passages


def sentences_of(text: str) -> list[str]:
    """Short enough that no pattern takes long on one."""
    pieces = re.split(
        r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+(?=[A-Z`(]|numpy|torch)|\n(?![a-z])", text
    )
    parts = (
        piece[start : start + _LONGEST_SENTENCE]
        for piece in pieces
        for start in range(0, len(piece), _LONGEST_SENTENCE)
    )
    return [" ".join(part.split()) for part in parts if part.strip()]


def _parse(text: str) -> list["Token"]:
    from markdown_it import MarkdownIt

    # Without HTML, a fence just under <details> is still a fence. Only blocks are needed.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": MOST_LEVELS + 1})
    tokens = parser.disable(["inline", "text_join", "reference"]).parse(text)
    if any(token.level >= MOST_LEVELS for token in tokens):  # the parser drops all that follows
        raise PastALimitError(f"has lists or quotes nested over {MOST_LEVELS // 2} deep")
    return tokens


def _with_code_set_aside(markdown: str, set_aside: list[str]) -> str:
    """A number stands for each fenced block of code, so that no mending reaches it."""
    lines = re.split(r"\r\n?|\n", markdown)
    shown = [each if set_aside and "\uffff" in each else _plain(each) for each in lines]
    for token in _parse(markdown):
        if token.type != "fence" or not token.map:
            continue
        code = token.content.rstrip("\n") + "\n"
        if not is_code(code):  # it may be code with its output, or prose between unpaired fences
            if "``" in code or "\uffff" in code or not any(map(looks_like_code, code.split("\n"))):
                continue
            code = _plain(code)
        opening, length = token.map[0], code.count("\n")
        margin = re.sub(r"[^>\s]", " ", lines[opening].partition(token.markup)[0])
        body = [f"{margin}\uffff{len(set_aside)}", *[margin] * (length - 1)]
        shown[opening + 1 : opening + 1 + length] = body
        set_aside.append(code)
    return "\n".join(shown)


def _plain(text: str) -> str:
    return printable(text).translate(ODD_SPACES)


def _with_plain_fences(text: str) -> str:
    """Mends the ways of marking code that a parser would take for something else."""

    def fenced(found: re.Match[str]) -> str:
        return f"\n````\n{html.unescape(found[1] or found[2] or '').strip(chr(10))}\n````\n"

    text = _PRE.sub(fenced, _COMMENT.sub("", text))
    return _CODE_ON_THE_FENCE.sub(r"\1\2\n\1\3", text)


def _fence_on_its_own_line(found: re.Match[str]) -> str:
    margin, words, fence = found[1], found[2].rstrip(), found[3]
    if re.fullmatch(r"[-*+]|\d+[.)]|\s*", words):  # a list's item may begin with a fence
        return found[0]
    return f"{margin}{words}\n{margin if '>' in margin else ''}{fence}"


def _with_loose_code_fenced(text: str, tokens: Sequence["Token"]) -> str:
    """Code with no fence, whose comments and prompts would be read as headings and quotes."""
    lines = text.split("\n")
    spans = [each.map for each in tokens if each.type == "fence" and each.map]
    taken = {index for first, end in spans for index in range(first, end)}
    for first, end, margin in reversed([*_loose_code(lines, taken)]):
        body = [line.removeprefix(margin).strip("`") for line in lines[first:end]]
        lines[first:end] = ["", "````python", *body, "````"]
    return "\n".join(lines)


def _loose_code(lines: Sequence[str], fenced: set[int]) -> Iterator[tuple[int, int, str]]:
    index, starts = 0, 0
    while index < len(lines):
        start = index not in fenced and _LOOSE_START.match(lines[index][:500])
        if not start:
            index += 1
            continue
        if (starts := starts + 1) > MOST_PIECES:
            raise PastALimitError(f"has over {MOST_PIECES} pieces of code")
        ahead = range(index, min(len(lines), index + MOST_LINES + 1))
        unfenced = takewhile(lambda each: each not in fenced, ahead)
        rest = [lines[each].removeprefix(start[1]).strip("`") for each in unfenced]
        length = _length_of_session(rest) if _PROMPT.match(rest[0]) else _length_of_code(rest)
        if length:
            yield index, index + length, start[1]
        index += length or 1


def _length_of_session(lines: Sequence[str]) -> int:
    """Up to a blank line after which no prompt comes."""
    for index, line in enumerate(lines):
        if not line.strip() and not any(map(_PROMPT.match, lines[index + 1 : index + 3])):
            return index
    return len(lines)


def _length_of_code(lines: Sequence[str]) -> int:
    index = length = 0
    while index < len(lines):
        if not lines[index].strip() or re.match(r"#(?!#)", lines[index]):
            index += 1
            continue
        end = end_of_statement(lines, index)
        if not is_code("\n".join(lines[index:end])):
            break
        index = length = end
    return length
