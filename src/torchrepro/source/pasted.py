"""Code as it arrives from a web page, a chat or an interactive session."""

import ast
import re
import textwrap

from torchrepro.source.syntax import parsed, tree_of

_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,})[ \t]*(\w*).*\n((?:.*\n)*?)[ \t]*(?:\1.*$|\Z)", re.M)
_PROMPT = re.compile(r"[ \t]*(?:(>>>|In ?\[[\d ]*\]:)|\.\.\.:?)(?: |$)")
ODD_SPACES = str.maketrans(dict.fromkeys("\xa0\u2002\u2003\u2009\u202f", " ") | {"\u200b": ""})
_ECHO = "__import__('sys').displayhook"


def as_python(source: bytes) -> bytes:
    """Valid Python is left exactly as it is."""
    if parsed(source) is not None:
        return source
    text = source.decode(errors="surrogateescape").translate(ODD_SPACES)
    fenced = (
        _FENCED.findall(text.rstrip("\n") + "\n")
        if re.match(r"\s*(```|~~~)", text) or _is_prose(text)
        else []
    )
    marked = [body for _, language, body in fenced if re.match("i?py", language.lower())]
    # Beside marked code, an unmarked block tends to be its output.
    blocks = marked or [body for _, language, body in fenced if not language]
    blocks = [*map(_cleaned, blocks or [text])]
    code = [block for block in blocks if parsed(block)] or blocks[:1]
    return "\n".join(code).encode(errors="surrogateescape")


def echoing(code: str, *, every: bool) -> str:
    """With the values that a session shows: of `every` expression, or of a cell's last."""
    body, lines = tree_of(code).body, code.encode(errors="replace").split(b"\n")
    for node in reversed(body if every else body[-1:]):
        # A semicolon keeps a notebook from showing it.
        if lines[(node.end_lineno or 1) - 1][node.end_col_offset :].strip() != b";":
            wrap_expression(lines, node, f"{_ECHO}((", "))")
    return b"\n".join(lines).decode()


def wrap_expression(lines: list[bytes], node: ast.stmt, opening: str, closing: str) -> None:
    """Changes the `lines` that hold the statement, if it is an expression and no print."""
    if isinstance(node, ast.Expr) and not ast.unparse(node).startswith("print("):
        first, start = node.lineno - 1, node.col_offset
        last, end = (node.end_lineno or 1) - 1, node.end_col_offset
        lines[last] = lines[last][:end] + closing.encode() + lines[last][end:]
        lines[first] = lines[first][:start] + opening.encode() + lines[first][start:]


def _is_prose(text: str) -> bool:
    """A fence that stands at the margin is no part of a docstring."""
    return bool(re.search(r"^(```|~~~)", text, re.MULTILINE)) and '"""' not in text


def _cleaned(text: str) -> str:
    prompts = [_PROMPT.match(line) for line in text.split("\n")]
    first = next((index for index, prompt in enumerate(prompts) if prompt and prompt[1]), None)
    if first is None or '"""' in "\n".join(text.split("\n")[:first]):
        return textwrap.dedent(re.split(r"(?m)^\s*Traceback \(most recent call last\):", text)[0])
    typed, in_statement = [], False
    for prompt in prompts:
        # What follows a statement is its output, in which "..." stands for left-out rows.
        in_statement = prompt is not None and (bool(prompt[1]) or in_statement)
        typed += [prompt.string[prompt.end() :]] if prompt and in_statement else []
    return echoing("\n".join(typed) + "\n", every=True)
