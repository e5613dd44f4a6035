"""Applying edits for as long as a test holds. It runs nothing itself."""

import ast
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain

from torchrepro.shrinking.drafts import Draft
from torchrepro.shrinking.edits import Editor
from torchrepro.source.names import bound_names, undefined_names, used_names


def reductions(
    draft: Draft,
    editors: Sequence[Editor],
    holds: Callable[[Draft], bool],
    protected: Collection[int] = (),
    expect: Callable[[Iterator[Draft]], None] = lambda drafts: None,
) -> Iterator[Draft]:
    """Ever smaller drafts that hold. No single edit of the last one does.

    `protected` are offsets in the original that must stay. `expect` is told of the drafts that
    will be tested for as long as none holds.
    """
    refused: set[bytes] = set()
    before = None
    while draft is not before:
        before = draft
        for editor in editors:
            tried: set[tuple[int, ...]] = set()
            untried = _untried(draft, editor, tried, refused, protected)
            while candidate := next(untried, None):
                expect(chain([candidate], _untried(draft, editor, {*tried}, {*refused}, protected)))
                if holds(candidate):
                    yield (draft := candidate)
                    untried = _untried(draft, editor, tried, refused, protected)


def _untried(
    draft: Draft,
    editor: Editor,
    tried: set[tuple[int, ...]],
    seen: set[bytes],
    protected: Collection[int],
) -> Iterator[Draft]:
    """Those that could run: valid Python that uses no name which has been removed."""
    undefined = {*undefined_names(draft.source.decode(errors="replace"))}
    for edit in editor(draft):
        if (name := draft.name_of(edit)) in tried:
            continue
        tried.add(name)
        lost = (draft.origins[at] for cut in edit for at in range(cut.start, cut.end))
        if protected and any(each in protected for each in lost):
            continue
        smaller = draft.after(edit)
        if smaller.source in seen or not smaller.is_valid:
            continue
        seen.add(smaller.source)
        if {*undefined_names(smaller.source.decode(errors="replace"))} <= undefined:
            yield smaller.tidied()


def feeding(draft: Draft, lines: Collection[int]) -> set[int]:
    """The offsets of the statements on these lines, and of all that may decide their values."""
    nodes = [node for node in ast.walk(draft.tree) if isinstance(node, ast.stmt)]
    imports = (each for each in nodes if isinstance(each, ast.Import | ast.ImportFrom))
    modules = set[str]().union(*map(bound_names, imports))
    simple = [node for node in nodes if not hasattr(node, "body")]
    kept = {each for each in simple if any(_covers(each, line) for line in lines)}
    size = -1
    while size != len(kept):
        size = len(kept)
        headings = [n for n in nodes if any(_covers(n, k.lineno) for k in kept) and n not in kept]
        parts = [*kept, *(part for each in headings for part in _heading_of(each))]
        needed = set[str]().union(*map(used_names, parts)) - modules
        kept |= {node for node in nodes if _changes(node) & needed}
        kept |= {inner for node in kept for inner in ast.walk(node) if isinstance(inner, ast.stmt)}
    spans = map(draft.span, parts)
    visible = (at for span in spans for at in range(*span) if draft.source[at] not in b" \t\n")
    return set(visible)


def _covers(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _heading_of(node: ast.stmt) -> list[ast.expr]:
    parts = [getattr(node, name, None) for name in ("test", "iter")]
    parts += [each.context_expr for each in getattr(node, "items", ())]
    return [*filter(None, parts), *getattr(node, "decorator_list", ())]


def _changes(node: ast.stmt) -> set[str]:
    """The names whose values a statement may set or alter."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.Expr):
        return set() if ast.unparse(node).startswith("print(") else used_names(node)
    if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
        targets = ast.Tuple(getattr(node, "targets", None) or [vars(node)["target"]])
        return bound_names(targets) | used_names(targets)
    return set()
