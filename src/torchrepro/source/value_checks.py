"""Whether a script checks the values that it computes, as told from its text."""

import ast
import re
from functools import lru_cache

from torchrepro.source.syntax import called, parsed, text_of, tree_of

_COMPARISONS = re.compile(
    r"assert_\w+|assert(Almost|Tensor)\w*|_?assert|(all|is)close|(array_)?equal|same"
    r"|grad(grad)?check|opcheck|check_\w+|is(nan|inf|finite)|(set_)?detect_anomaly"
)
# What host code decides, which virtual GPUs have exactly as a card does.
_LAYOUT = re.compile(
    r"shape|size|ndim|dim|numel|len|dtype|device|layout|stride|storage_offset|data_ptr|type"
    r"|is_(?!nonzero)\w+|requires_grad|grad_fn|isinstance|hasattr|keys|training|_+version_*"
    r"|(max_)?memory_\w+|device_count|current_device|get_(rank|world_size)|__name__"
)
_TEST_ASSERTIONS = re.compile(r"assert(?!Raises|Warns|Is|Logs)[A-Z]\w+")
_GIVING_UP = ("exit", "_exit", "fail", "abort")
_ABOUT_THE_SET_UP = re.compile(r"args?\b|argv|environ|version|available|exists|device_count")
_IN_PLAIN_TEXT = re.compile(rb"\bassert|close\(|equal\(")


@lru_cache(maxsize=256)
def first_value_check(source: bytes) -> int | None:
    """Its line. In doubt something counts as one, since that only withholds a verdict."""
    tree = parsed(source)
    if tree is None:  # perhaps for a newer Python than ours
        found = _IN_PLAIN_TEXT.search(source)
        return source.count(b"\n", 0, found.start()) + 1 if found else None
    lines = [getattr(node, "lineno", 1) for node in ast.walk(tree) if _is_a_check(node)]
    return min(lines, default=None)


def checks_itself(source: str) -> bool:
    """Whether it would fail on a wrong result of any kind, such as a shape."""
    return any(map(_checks_a_result, ast.walk(tree_of(source))))


def pins_its_draws(source: str) -> bool:
    """Whether it sets a seed and holds a number that looks copied from a run."""
    return "seed" in source and bool(re.search(r"\d\.\d*[1-9]\d[1-9]", source))


def _checks_a_result(node: ast.AST) -> bool:
    if not isinstance(node, ast.Assert | ast.If):
        return _is_a_check(node)
    fails = isinstance(node, ast.Assert) or any(map(_gives_up, [*node.body, *node.orelse]))
    return fails and not _ABOUT_THE_SET_UP.search(ast.unparse(node.test))


def _is_a_check(node: ast.AST) -> bool:
    match node:
        case ast.Assert(test=test):
            return _may_read_values(test)
        case ast.If(test=test, body=body, orelse=others):
            return _may_read_values(test) and any(map(_gives_up, [*body, *others]))
        case ast.Call(args=args) if _TEST_ASSERTIONS.fullmatch(called(node)):
            return all(map(_may_read_values, args[:1])) and not any(map(_is_layout, args[1:2]))
        case ast.Call(args=args) if called(node) in _GIVING_UP:
            return any(isinstance(part, ast.Compare) for arg in args for part in ast.walk(arg))
        case ast.Call():
            return bool(_COMPARISONS.fullmatch(called(node)))
        case ast.BinOp(op=ast.Sub()) | ast.Compare():
            return any(map(_is_on_the_cpu, ast.walk(node))) and not _is_layout(node)
        case ast.List(elts=items) | ast.Tuple(elts=items):  # the same code is run on both
            return {"cpu", "cuda"} <= {text_of(item).partition(":")[0] for item in items}
    return False


def _may_read_values(test: ast.expr) -> bool:
    match test:
        case ast.BoolOp(values=parts):
            return any(map(_may_read_values, parts))
        case ast.UnaryOp(operand=operand):
            return _may_read_values(operand)
    return not _is_layout(test)


def _is_layout(node: ast.AST) -> bool:
    match node:
        case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(value=None)]):
            return True
        case ast.Compare(left=left, comparators=others):
            return any(map(_is_layout, [left, *others]))
        case ast.Call(args=[ast.GeneratorExp(elt=inner) | ast.ListComp(elt=inner) | inner]) if (
            called(node) in ("all", "any", "list", "tuple", "str")
        ):
            return _is_layout(inner)
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return _is_layout(inner)
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return bool(_LAYOUT.fullmatch(name))
    return False


def _gives_up(statement: ast.stmt) -> bool:
    is_exit = isinstance(call := getattr(statement, "value", None), ast.Call) and (
        called(call) in _GIVING_UP
    )
    return is_exit or isinstance(statement, ast.Raise)


def _is_on_the_cpu(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return "cpu" in node.id.lower()
    return isinstance(node, ast.Call) and (
        called(node) == "cpu" or (called(node) == "to" and "cpu" in map(text_of, node.args))
    )
