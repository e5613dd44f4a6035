"""Which code does work that could hold a bug, and which only talks or gives up."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from torchrepro.source.syntax import called, text_of

_TALKING = re.compile(r"p?print|print_\w+|warn(ing)?|info|debug|error|exception|critical|write")
_LEAVING = re.compile(r"_?exit|quit|SystemExit")
_FAILING = ("fail", "abort")
# Calls that compute nothing in torch. A name can be both, as in `round(x)` and `x.round()`.
_BUILT_IN = re.compile(
    r"str|repr|len|type|int|float|bool|round|range|list|dict|tuple|set|open|input|super|zip"
    r"|enumerate|isinstance|hasattr|getattr|__import__"
)
_METHOD = re.compile(
    r"join|strip|lower|upper|startswith|append|get|keys|items|values|close|flush|remove|item|tolist"
    r"|size|dim|numel"
)
_BOOKKEEPING = re.compile(
    r"format|format_exc|sleep|time|perf_counter|exists|makedirs|skip|skipTest|import_module|device"
    r"|is_available|device_count|get_device_name|manual_seed(_all)?|synchronize|empty_cache"
    r"|[A-Z]\w*Error"
)


def own_parts(statement: ast.AST) -> list[ast.AST]:
    """What a statement evaluates itself: of a block, only its heading."""
    blocks = (ast.stmt, ast.ExceptHandler, ast.match_case, ast.arguments)
    return [each for each in ast.iter_child_nodes(statement) if not isinstance(each, blocks)]


def does_work(statement: ast.stmt) -> bool:
    match statement:
        case ast.Raise() | ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return False
        case ast.Assert(test=test):
            return not isinstance(test, ast.Constant)
        case ast.AugAssign(value=value) if not isinstance(value, ast.Constant):
            return True
        case ast.AnnAssign(value=value):
            return value is not None and is_work(value)
    return any(map(is_work, own_parts(statement)))


def is_work(node: ast.AST, *, is_said: bool = False) -> bool:
    """What `is_said` goes into a message, where sums with plain numbers only format it."""
    match node:
        case ast.Call() if is_a_message(node) or _LEAVING.fullmatch(called(node)):
            is_said = True
        case ast.Call() if not _is_incidental(node):
            return True
        case ast.BinOp(left=left, right=right) if not (_is_text(left) or _is_text(right)):
            if not (is_said and any(map(_is_a_plain_number, (left, right)))):
                return True
        case ast.Subscript(value=value, slice=index) if not text_of(index):
            if not (is_said or isinstance(value, ast.List | ast.Dict | ast.Tuple)):
                return True
        case ast.UnaryOp(op=ast.USub() | ast.Invert(), operand=ast.Name()) | ast.Await():
            return True
    return any(is_work(each, is_said=is_said) for each in ast.iter_child_nodes(node))


def conditional_work(statement: ast.stmt) -> bool:
    """Whether some of its work may be left out even though the statement runs."""
    nodes = (node for part in own_parts(statement) for node in ast.walk(part))
    return any(is_work(part) for node in nodes for part in _conditional_parts(node))


def is_a_message(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Call) and bool(_TALKING.fullmatch(called(node)))


def only_talks(statement: ast.stmt) -> bool:
    """Whatever it computes, it computes to say."""
    is_idle = not (does_work(statement) or hasattr(statement, "body"))
    return is_idle or is_a_message(getattr(statement, "value", None))


def gives_up(block: Sequence[ast.stmt], helpers: Collection[str] = ()) -> bool:
    """Whether it ends by failing, or by calling one of the `helpers` that do."""
    match block[-1:]:
        case [ast.Raise(exc=ast.Call() as call) | ast.Expr(value=ast.Call() as call)] if (
            _LEAVING.fullmatch(called(call))
        ):
            return any(map(_is_a_failing_status, call.args))
        case [ast.Raise(exc=error)]:
            return getattr(error, "id", "") != "SystemExit"
        case [ast.Expr(value=ast.Call() as call)]:
            return called(call) in (*_FAILING, *helpers)
        case [ast.Assert(test=ast.Constant(value=value))]:
            return not value
    return False


def leaves(block: Sequence[ast.stmt]) -> bool:
    """Whether it ends the function or the script, in any way."""
    match block[-1:]:
        case [ast.Return() | ast.Raise() | ast.Continue() | ast.Break()]:
            return True
        case [ast.Expr(value=ast.Call() as call)]:
            return bool(_LEAVING.fullmatch(called(call)))
    return False


def _is_a_failing_status(node: ast.expr) -> bool:
    is_formatted = isinstance(node, ast.Call) and called(node) == "format"
    if isinstance(node, ast.UnaryOp):
        node = node.operand
    return bool(node.value) if isinstance(node, ast.Constant) else is_formatted or _is_text(node)


def _is_incidental(call: ast.Call) -> bool:
    known = _BUILT_IN if isinstance(call.func, ast.Name) else _METHOD
    return any(each.fullmatch(called(call)) for each in (known, _BOOKKEEPING))


def _conditional_parts(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.IfExp(body=body, orelse=other):
            yield from (body, other)
        case ast.BoolOp(values=[_, *rest]):
            yield from rest
        case ast.Lambda(body=part) | ast.DictComp(value=part):
            yield part
        case ast.ListComp(elt=part) | ast.SetComp(elt=part) | ast.GeneratorExp(elt=part):
            yield part


def _is_text(node: ast.AST) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_text(node.left) or _is_text(node.right)
    return isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", None), str)


def _is_a_plain_number(node: ast.AST) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_a_plain_number(node.left) or _is_a_plain_number(node.right)
    return isinstance(node, ast.Constant) or (
        isinstance(node, ast.Call) and called(node) in ("len", "time", "perf_counter", "item")
    )
