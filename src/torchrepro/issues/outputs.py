"""The output that a report pasted as wrong: in a block, in a comment or in a sentence."""

import ast
import re

from torchrepro.issues import phrases
from torchrepro.issues.passages import sentences_of
from torchrepro.issues.snippets import printing
from torchrepro.issues.statements import end_of_statement
from torchrepro.source.syntax import tree_of

_VALUE = re.compile(
    r"(?<![\w.])(?:(?:tensor|array|torch\.Size|torch\.return_types\.\w+)\(|[\[(](?=[-\d\[(TFni])"
    r"|(?:True|False|None|-?nan|-?inf|torch\.[a-z]+\d*|-?\d[\d.]*(?:e[-+]?\d+)?)(?![\w(]))"
)
_ANNOUNCING = re.compile(
    r"this|it|which|wrong|bad|bug|incorrect|actual|got|out(puts?)?|prints?|returns?|gives|results?"
    r"|is|but"
)
_SAID = re.compile(
    r"\b(?:prints?|returns?|gives?(?: me)?|outputs?|produces?|yields?|get|got|shows?|"
    r"(?:result|output) is|comes? (?:out|back) as|evaluates to):? +`([^`]+)`",
    re.IGNORECASE,
)
_CHATTER = re.compile(
    r"^(?:.{0,300}Warning: .*\n(?:  [A-Za-z].*\n)?|\[?[WIE]\d{3,4} .*\n|\[W .*\n"
    r"|Process finished with exit code 0\n|(?i:outputs?|results?):? *\n)",
    re.MULTILINE,
)
_COMMENT = re.compile(r"""(?:[^#'"]|"[^"]*"|'[^']*')*+#(.*)""")


def comments_in(code: str) -> str:
    return "\n".join(found[1] for found in map(_COMMENT.match, code.split("\n")) if found)


def in_comments(code: str) -> tuple[str, str]:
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
        if value := _value_in("\n".join([beside, *below]).strip()):
            values.insert(0, value)
            if not prints:
                statement = "\n".join(lines[node.lineno - 1 : last])
                lines[node.lineno - 1 : last] = printing(statement).split("\n")
    return "\n".join(lines), "\n".join(values)


def in_prose(text: str) -> str:
    values = []
    for sentence in sentences_of(text):
        for said in _SAID.finditer(sentence):
            clause = phrases.CLAUSES.split(sentence[: said.start()])[-1]
            is_contrast = re.search("numpy|scipy|older|previous|used to", clause, re.IGNORECASE)
            if _VALUE.match(said[1]) and not phrases.is_a_wish(clause) and not is_contrast:
                values.append(said[1])
    if not values and re.match(r"`?(tensor|array|torch\.Size)\(", text):
        return text.strip("`")
    return "\n".join(values[:1])


def without_chatter(output: str) -> str:
    """Warnings and logs differ from one machine to the next."""
    return _CHATTER.sub("", output + "\n").strip("\n ")


def printing_its_last_value(code: str) -> str:
    """For code from a notebook, whose output is that of its last line."""
    return code if "print(" in code else printing(code)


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
    return all(map(_ANNOUNCING.fullmatch, re.findall(r"\w+", words.lower())))
