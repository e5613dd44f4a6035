"""The comments in a report's code, and the values that they note."""

import ast
import re

from torchrepro.issues import phrases
from torchrepro.issues.snippets import printing
from torchrepro.issues.statements import end_of_statement
from torchrepro.source.syntax import tree_of

_VALUE = re.compile(
    r"(?<![\w.])(?:(?:tensor|array|torch\.Size|torch\.return_types\.\w+)\(|[\[(](?=[-\d\[(TFni])"
    r"|(?:True|False|None|-?nan|-?inf|torch\.[a-z]+\d*|-?\d[\d.]*(?:e[-+]?\d+)?)(?![\w(]))"
)
_LONGEST_INTRODUCTION = 3  # words
_APPROVAL = re.compile(r"(?im)\W*(is |as )?(expected|correct|ok|fine|good|right)\W*$")
_COMMENT = re.compile(r"""(?:[^#'"]|"[^"]*"|'[^']*')*+#(.*)""")


def comments_in(code: str) -> str:
    return "\n".join(found[1] for found in map(_COMMENT.match, code.split("\n")) if found)


def with_noted_values_printed(code: str) -> tuple[str, str]:
    """The code, made to print each expression whose value a comment gives, and those values."""
    lines, values = code.split("\n"), list[str]()
    tree = tree_of(code)
    expressions = [node for node in ast.walk(tree) if isinstance(node, ast.Expr)]
    for node in sorted(expressions, key=lambda each: -each.lineno):
        prints, last = ast.unparse(node).startswith("print("), node.end_lineno or node.lineno
        if not prints and node not in tree.body:
            continue
        beside = comments_in(lines[last - 1])
        below = []
        for line in lines[last:]:
            if not line.lstrip().startswith("#"):
                break
            below.append(line.lstrip(" #"))
        comment = "\n".join([beside, *below]).strip()
        if (value := _value_in(comment)) and not _APPROVAL.match(comment.partition(value)[2]):
            values.insert(0, value)
            if not prints:
                statement = "\n".join(lines[node.lineno - 1 : last])
                lines[node.lineno - 1 : last] = printing(statement).split("\n")
    return "\n".join(lines), "\n".join(values)


def _value_in(comment: str) -> str:
    """The value with which a comment begins, after such words as "prints" or "wrong:"."""
    comment = re.sub(
        r"(?i)^.*\b(expected|should)\b.{0,300}?\b(got|but|actual)\b", "", comment, count=1
    )
    starts = (each.start() for each in _VALUE.finditer(comment[:60]))
    start = next((each for each in starts if _is_introduction(comment[:each])), None)
    if start is None:
        return ""
    rest = comment[start:]
    found = _VALUE.match(rest)
    assert found
    if not found[0].endswith(("(", "[")):
        words = re.match(rf"(?:{_VALUE.pattern}[ ,]*)+", rest)
        is_a_remark = re.match(r"[a-z]", rest[words.end() if words else 0 :])
        return "" if is_a_remark or not words else words[0].rstrip(" ,([")
    lines = rest.split("\n")
    text = "\n".join(lines[: end_of_statement(lines, 0)])
    depth = 0
    for index, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if not depth and character in ")]":
            return text[: index + 1]
    return ""


def _is_introduction(words: str) -> bool:
    is_short = len(re.findall(r"\w+", words)) <= _LONGEST_INTRODUCTION
    return is_short and not phrases.is_a_wish(words) and not re.search(r"\w\($|Error", words)
