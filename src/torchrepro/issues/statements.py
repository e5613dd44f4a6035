"""Telling Python statements from the output that people paste between them."""

import ast
import re
from collections.abc import Sequence

from torchrepro.issues.limits import MOST_LINES
from torchrepro.source.lines import open_after
from torchrepro.source.syntax import is_too_deep, parsed

_CONTINUES = re.compile(r"[ \t)\]}]|(else|finally) *:|(elif|except)\b")
# How values print, which is often valid Python too.
_PRINTED_CALL = re.compile(
    r"tensor|array|device|dtype|nested_tensor|size|(torch\.Size|torch\.return_types\.\w+)"
    r"|np\.(float|int|bool_?)\d*"
)
_STARTS_LIKE_CODE = re.compile(
    r"(def|class|import) +\w|from +[\w.]+ +import|(for|while|with|if) .*:\s*$|print[ (]"
    r"|[A-Za-z_][\w.]*+(, *+[\w.]++)*+ *+[-+*]?= *+(?!tensor|array)[\w.]++\("
)


def end_of_statement(lines: Sequence[str], start: int) -> int:
    """The index after the statement that begins at `start`, judged by brackets and indentation."""
    depth, quote, end = 0, "", start + 1
    is_decorated = lines[start].startswith("@")  # and the definition is still to come
    for index in range(start, min(len(lines), start + MOST_LINES + 1)):
        line = lines[index]
        if index >= end and not depth and not quote:
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            before = lines[end - 1].rstrip()
            if not (_CONTINUES.match(line) or before.endswith("\\") or is_decorated):
                break
        is_decorated = is_decorated and not re.match(r"(async +)?def |class ", line)
        depth, quote = open_after(line, depth, quote)
        if not depth and not quote:
            end = index + 1
    return end


def end_of_brackets(lines: Sequence[str], start: int) -> int:
    """The index after the line that closes what the one at `start` opens."""
    depth, quote = 0, ""
    for index in range(start, min(len(lines), start + MOST_LINES + 1)):
        depth, quote = open_after(lines[index], depth, quote)
        if not depth and not quote:
            return index + 1
    return start + 1


def is_code(text: str, *, labelled: bool = True) -> bool:
    """Whether it parses and does something. Unless `labelled` as Python, `loss = 0.5` is output."""
    tree = parsed(text)
    return any(acts(node, labelled) for node in tree.body) if tree else is_too_deep(text)


def looks_like_code(line: str) -> bool:
    return bool(_STARTS_LIKE_CODE.match(line))


def acts(node: ast.stmt, labelled: bool) -> bool:
    if isinstance(node, ast.AnnAssign):
        return node.value is not None and not ast.unparse(node.target).endswith("Error")
    if not isinstance(node, ast.Expr | ast.Assign):
        return True
    calls = [each for each in ast.walk(node.value) if isinstance(each, ast.Call)]
    if calls and all(_PRINTED_CALL.fullmatch(ast.unparse(each.func)) for each in calls):
        return isinstance(node, ast.Assign) and "." in ast.unparse(calls[0].func)
    if isinstance(node, ast.Assign):
        return labelled or bool(calls)
    is_a_remark = isinstance(node.value, ast.Call) and re.match(r"[A-Z]\w*$", _called(node.value))
    if is_a_remark and not labelled:  # as in "Aborted (SIGABRT)"
        return False
    return bool(calls) or (labelled and _computes(node.value))


def _called(call: ast.Call) -> str:
    return ast.unparse(call.func)


def _computes(value: ast.expr) -> bool:
    """`x[0]` and `a @ b` do; `nan`, `torch.float32` and `[1, 2]` are answers."""
    names = {each.id for each in ast.walk(value) if isinstance(each, ast.Name)}
    kinds = ast.Subscript | ast.BinOp | ast.Compare | ast.Attribute | ast.UnaryOp
    return isinstance(value, kinds) and bool(names - {"torch", "nan", "inf"})
