"""Code as it arrives from a web page, a chat or an interactive session."""

import ast
import re
import textwrap

from torchrepro.source.syntax import parsed

_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,})[ \t]*(\w*).*\n((?:.*\n)*?)[ \t]*(?:\1.*$|\Z)", re.M)
_PROMPT = re.compile(r"[ \t]*(?:(>>>|In ?\[[\d ]*\]:)|\.\.\.:?)(?: |$)")
_LOOKS_LIKE_A_SPACE = str.maketrans(
    dict.fromkeys("\xa0\u2002\u2003\u2009\u202f", " ") | {"\u200b": ""}
)
_ECHO = "__import__('sys').displayhook"


def as_python(source: bytes) -> bytes:
    """Valid Python is left exactly as it is."""
    if parsed(source) is not None:
        return source
    text = source.decode(errors="surrogateescape").translate(_LOOKS_LIKE_A_SPACE)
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
    tree = parsed(code)
    lines = [line.encode(errors="replace") for line in code.split("\n")]
    for node in reversed(tree.body if tree and every else tree.body[-1:] if tree else []):
        is_print = isinstance(node, ast.Expr) and ast.unparse(node).startswith("print(")
        if isinstance(node, ast.Expr) and not is_print and node.end_lineno:
            first, last, end = node.lineno - 1, node.end_lineno - 1, node.end_col_offset
            if lines[last][end:].strip() != b";":  # which keeps a notebook from showing it
                lines[last] = lines[last][:end] + b"))" + lines[last][end:]
                start = node.col_offset
                lines[first] = lines[first][:start] + f"{_ECHO}((".encode() + lines[first][start:]
    return b"\n".join(lines).decode()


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
