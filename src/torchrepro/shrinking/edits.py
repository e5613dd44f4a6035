"""The ways in which a script can be made smaller, each giving its boldest edits first."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence

from torchrepro.shrinking.drafts import COMMAND, Cut, Draft, Edit
from torchrepro.source.names import bound_names, used_names

Editor = Callable[[Draft], Iterator[Edit]]

_LONGEST_DATA = 8  # a longer list of constants is data, and is left whole


def statements(draft: Draft) -> Iterator[Edit]:
    """Halves of each block, then quarters and so on. Uses go before what they use."""
    for body in _blocks(draft.tree):
        free = [each for each in body if body is not draft.tree.body or not _is_import(each)]
        size = 1 << max(len(free) // 2, 1).bit_length() - 1
        while size and not (len(body) == 1 and isinstance(body[0], ast.Pass)):
            for end in range(len(free), size - 1, -size):
                yield _removing(draft, body, free[end - size : end])
            size //= 2


def blocks(draft: Draft) -> Iterator[Edit]:
    """A block's heading, its other branches, a decorator, or a function that is called once."""
    for body in _blocks(draft.tree):
        for node, following in zip(body, [*body[1:], None], strict=True):
            if isinstance(node, ast.If | ast.For | ast.While | ast.With | ast.Try):
                branches = [node.body, getattr(node, "orelse", [])]
                yield from (_unwrapping(draft, node, each) for each in branches if each)
                end_of_body = draft.start_of_line((node.body[-1].end_lineno or 0) + 1)
                if end_of_body < draft.span(node)[1]:
                    yield [Cut(end_of_body, draft.start_of_line((node.end_lineno or 0) + 1))]
            if isinstance(node, ast.With):
                yield from _items(draft, [_span_of_item(draft, each) for each in node.items], 1)
            for decorator in getattr(node, "decorator_list", ()):
                first, last = decorator.lineno, decorator.end_lineno
                yield [Cut(draft.start_of_line(first), draft.start_of_line(last + 1))]
            if isinstance(node, ast.FunctionDef) and following and not node.decorator_list:
                is_its_call = ast.unparse(following) == f"{node.name}()"
                if is_its_call:
                    yield [
                        *_unwrapping(draft, node, node.body),
                        *_removing(draft, body, [following]),
                    ]


def arguments(draft: Draft) -> Iterator[Edit]:
    """An argument, an element, a call around or after a value, an operand or an unused name."""
    used = used_names(draft.tree)
    imports = (node for node in ast.walk(draft.tree) if _is_import(node))
    modules = set[str]().union(*map(bound_names, imports))
    for node in ast.walk(draft.tree):
        if isinstance(node, ast.Call):
            for part in _values_within(node, modules):
                yield _keeping(draft, node, part)
            yield from _items(draft, sorted(map(draft.span, [*node.args, *node.keywords])))
        elif isinstance(node, ast.List | ast.Tuple | ast.Set) and not _is_data(node.elts):
            yield from _items(draft, [*map(draft.span, node.elts)], 1 + isinstance(node, ast.Tuple))
        elif isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            yield from _items(draft, [(draft.span(k)[0], draft.span(v)[1]) for k, v in pairs if k])
        elif isinstance(node, ast.BinOp | ast.BoolOp):
            sides = node.values if isinstance(node, ast.BoolOp) else [node.left, node.right]
            yield from (_keeping(draft, node, each) for each in sides if _is_a_value(each))
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
            if not (used_names(ast.Tuple(node.targets)) or bound_names(node) & used):
                yield _keeping(draft, node, node.value)
        elif isinstance(node, ast.Assign):
            yield from _unused_of_several(draft, node, used)
        elif isinstance(node, ast.FunctionDef):
            yield from _unused_defaults(draft, node)


def imports(draft: Draft) -> Iterator[Edit]:
    """All the unused ones at once, and then each by itself."""
    body, used = draft.tree.body, used_names(draft.tree)
    lines = [each for each in body if isinstance(each, ast.Import | ast.ImportFrom)]
    unused = [each for each in lines if not bound_names(each) & {*used, "*"}]
    if unused:
        yield _removing(draft, body, unused)
    for line in reversed(lines):
        yield _removing(draft, body, [line])
        yield from _items(draft, [*map(draft.span, line.names)], 1)


def _blocks(tree: ast.Module) -> Iterator[list[ast.stmt]]:
    """The outermost first."""
    for node in ast.walk(tree):
        for name in ("body", "orelse", "finalbody"):
            if isinstance(body := getattr(node, name, None), list) and body:
                yield body


def _is_import(node: ast.AST) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _removing(draft: Draft, body: Sequence[ast.stmt], chosen: Sequence[ast.stmt]) -> Edit:
    if len(chosen) == len(body):
        return [Cut(draft.span(body[0])[0], _end_of_line(draft, draft.span(body[-1])[1]), b"pass")]
    cuts = []
    for node in chosen:
        start, end = draft.span(node)
        on_its_line = [
            each
            for each in body
            if node.lineno in (each.lineno, each.end_lineno) or each.lineno == node.end_lineno
        ]
        if all(each in chosen for each in on_its_line):
            first = draft.source.rfind(b"\n", 0, start) + 1
            cuts.append(Cut(_above_its_comments(draft, first), _end_of_line(draft, end) + 1))
        elif any(each not in chosen for each in on_its_line[on_its_line.index(node) :]):
            cuts.append(Cut(start, draft.span(on_its_line[on_its_line.index(node) + 1])[0]))
        else:
            cuts.append(Cut(draft.span(on_its_line[on_its_line.index(node) - 1])[1], end))
    return [Cut(cut.start, min(cut.end, len(draft.source))) for cut in cuts]


def _end_of_line(draft: Draft, offset: int) -> int:
    return found if (found := draft.source.find(b"\n", offset)) >= 0 else len(draft.source)


def _above_its_comments(draft: Draft, start: int) -> int:
    while start:
        above = draft.source.rfind(b"\n", 0, start - 1) + 1
        line = draft.source[above:start]
        if not line.lstrip().startswith(b"#") or re.search(COMMAND, line):
            break
        start = above
    return start


def _unwrapping(draft: Draft, node: ast.stmt, branch: Sequence[ast.stmt]) -> Edit:
    (start, end), first, last = draft.span(node), branch[0], branch[-1]
    kept_to = _end_of_line(draft, draft.span(last)[1])
    cuts = [Cut(start, draft.span(first)[0]), Cut(kept_to, max(_end_of_line(draft, end), kept_to))]
    depth = first.col_offset - node.col_offset
    for line in range(first.lineno, (last.end_lineno or 0) + 1):
        at = draft.start_of_line(line)
        if at > draft.span(first)[0] and draft.source[at : at + depth].strip(b" \t") == b"":
            cuts.append(Cut(at, at + depth))
    return cuts


def _keeping(draft: Draft, whole: ast.AST, part: ast.AST) -> Edit:
    (start, end), (first, last) = draft.span(whole), draft.span(part)
    return [Cut(start, first), Cut(last, end)]


def _items(draft: Draft, spans: Sequence[tuple[int, int]], least: int = 0) -> Iterator[Edit]:
    """Each of some things between commas, the last first."""
    for index in reversed(range(len(spans) if len(spans) > least else 0)):
        start, end = spans[index]
        if spans[index + 1 :]:
            yield [Cut(start, spans[index + 1][0])]
        elif index:
            yield [Cut(spans[index - 1][1], end)]
        else:
            comma = re.match(rb"\s*,", draft.source[end : end + 80])
            yield [Cut(start, end + (comma.end() if comma else 0))]


def _span_of_item(draft: Draft, item: ast.withitem) -> tuple[int, int]:
    return draft.span(item.context_expr)[0], draft.span(item.optional_vars or item.context_expr)[1]


def _values_within(call: ast.Call, modules: set[str]) -> Iterator[ast.expr]:
    """The `x` of `x.relu()` and of `relu(x)`."""
    owner = call.func.value if isinstance(call.func, ast.Attribute) else None
    dotted = re.fullmatch(r"(\w+)[\w.]*", ast.unparse(owner)) if owner else None
    if owner and not (dotted and dotted[1] in {*modules, "self"}):
        yield owner
    yield from filter(_is_a_value, call.args[:1])


def _is_a_value(node: ast.expr) -> bool:
    """One that reads well by itself."""
    return isinstance(node, ast.Name | ast.Call | ast.Attribute | ast.Subscript | ast.BinOp)


def _is_data(elements: Sequence[ast.expr]) -> bool:
    names = set[str]().union(*map(used_names, elements))
    return not names and sum(1 for each in elements for _ in ast.walk(each)) > _LONGEST_DATA


def _unused_of_several(draft: Draft, node: ast.Assign, used: set[str]) -> Iterator[Edit]:
    """As in `a, b = 1, 2`."""
    names, values = (getattr(each, "elts", []) for each in (node.targets[0], node.value))
    if len(names) == len(values):
        sides = (_items(draft, [*map(draft.span, each)], 1) for each in (names, values))
        for name, left, right in zip(reversed(names), *sides, strict=False):
            if not bound_names(name) & used:
                yield [*left, *right]


def _unused_defaults(draft: Draft, function: ast.FunctionDef) -> Iterator[Edit]:
    given, used = function.args, used_names(function)
    named = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(named) - len(given.defaults)) + given.defaults
    pairs = [*zip(named, defaults, strict=True)]
    spans = [(draft.span(name)[0], draft.span(value or name)[1]) for name, value in pairs]
    for (name, value), edit in zip(reversed(pairs), _items(draft, spans), strict=True):
        if value and name.arg not in used:
            yield edit
