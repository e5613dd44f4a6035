"""A stack's Python files, each cut into definitions."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from torchrepro.source.syntax import syntax_tree

Function = ast.FunctionDef | ast.AsyncFunctionDef
Import = ast.Import | ast.ImportFrom
_DEFINED = re.compile(r"\b(?:def|class|import|as) (\w+)")
_TARGETS = re.compile(r"^ *+([\w.]++(?:, *[\w.]++)*+)(?:: [^=\n]*| = )", re.MULTILINE)


@dataclass(frozen=True)
class Definition:
    """A function, a class with its members, or any other statement outside a function."""

    key: str  # Linear.forward; the same for the same thing in two releases
    parent: str  # the key of its class, or ""
    lines: range  # from 0
    node: ast.stmt

    @cached_property
    def names(self) -> set[str]:
        return bound_names(self.node)

    @property
    def own_parts(self) -> tuple[range, range]:
        """Its header and its body: no docstring, and none of a class's members."""
        node, end = self.node, self.lines.stop
        if not isinstance(node, Function | ast.ClassDef) or node.body[0].lineno == node.lineno:
            return self.lines, range(end, end)
        body_start = span_of(node.body[0]).start
        header = range(self.lines.start, body_start)
        if isinstance(node, ast.ClassDef):
            return header, range(end, end)
        return header, range(
            span_of(node.body[0]).stop if is_text(node.body[0]) else body_start, end
        )


@dataclass(frozen=True)
class Source:
    """A script can run hundreds of torch's files, so only the outline of each is kept."""

    path: str
    text: str
    _nodes: dict[str, dict[int, list[ast.AST]]] = field(default_factory=dict, compare=False)

    @cached_property
    def lines(self) -> list[str]:
        *whole, rest = self.text.split("\n")
        return [line + "\n" for line in whole] + ([rest] if rest else [])

    @cached_property
    def tree(self) -> ast.Module | None:
        """Without the arguments and the bodies of its functions."""
        if tree := parse(self.text):
            _fold(tree)
        return tree

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        """In the order of the file."""
        found = self._definitions(self.tree.body, "") if self.tree else ()
        return {definition.key: definition for definition in found}

    def definition_at(self, line: int) -> Definition | None:
        """The innermost one around a line, counted from 1."""
        around = [each for each in self.definitions.values() if line - 1 in each.lines]
        return around[-1] if around else None

    def nodes_by_line(self, definition: Definition) -> Mapping[int, list[ast.AST]]:
        """With the bodies of its functions. Only its own lines are parsed, and counted from 0."""
        if definition.key not in self._nodes:
            lines = self.lines[definition.lines.start : definition.lines.stop]
            heading = ["if True:\n"] if lines[0][:1].isspace() else ["\n"]
            tree, found = parse("".join([*heading, *lines])), defaultdict(list)
            for node in ast.walk(tree) if tree else ():
                found[getattr(node, "lineno", -1) - 2 + definition.lines.start].append(node)
            self._nodes[definition.key] = dict(found)
        return self._nodes[definition.key]

    def binding(self, name: str, parent: str = "") -> list[Definition]:
        """What gives the module, or one of its classes, this name."""
        return [each for each in self.bindings.get(name, ()) if each.parent == parent]

    @cached_property
    def bindings(self) -> dict[str, list[Definition]]:
        found = defaultdict(list)
        for definition in self.definitions.values():
            for name in definition.names:
                found[name].append(definition)
        return dict(found)

    @cached_property
    def attributes(self) -> set[str]:
        """The names that it defines or assigns to. Hundreds of files are asked, so by text."""
        targets = ",".join(_TARGETS.findall(self.text)).split(",")
        return {
            *_DEFINED.findall(self.text),
            *(each.rpartition(".")[2].strip() for each in targets),
        }

    def _name_of(self, node: ast.stmt) -> str:
        is_named = isinstance(node, Function | ast.ClassDef | ast.Assign | ast.AnnAssign)
        names = ", ".join(sorted(bound_names(node))) if is_named else ""
        return names or self.lines[node.lineno - 1].strip()

    def _definitions(self, body: Sequence[ast.stmt], parent: str) -> Iterator[Definition]:
        statements = [node for node in body if not is_text(node)]
        names = [self._name_of(node) for node in statements]
        # Repeats are numbered from the end: of several overloads, the last is the real one.
        left = Counter(names)
        for node, name in zip(statements, names, strict=True):
            key = (f"{parent}." if parent else "") + name + (f" #{left[name]}" * (left[name] > 1))
            left[name] -= 1
            yield Definition(key, parent, span_of(node), node)
            if isinstance(node, ast.ClassDef) and node.body[0].lineno > node.lineno:
                yield from self._definitions(node.body, key)


class Tree:
    """The site folders of one stack, in import order."""

    def __init__(self, sites: Sequence[Path]) -> None:
        self._sites = sites
        self._sources: dict[str, Source | None] = {}

    def source(self, path: str) -> Source | None:
        if path not in self._sources:
            self._sources[path] = self._read(path)
        return self._sources[path]

    def with_files(self, texts: Mapping[str, str]) -> "Tree":
        tree = Tree(self._sites)
        tree._sources = self._sources | {path: Source(path, text) for path, text in texts.items()}
        return tree

    def module(self, dotted: str) -> Source | None:
        stem = dotted.replace(".", "/")
        return self.source(f"{stem}/__init__.py") or self.source(f"{stem}.py")

    def _read(self, path: str) -> Source | None:
        # Paths come from a probe, and so from a stranger's script.
        if not path.endswith(".py") or path.startswith("/") or ".." in path.split("/"):
            return None
        top = path.partition("/")[0]
        site = next((site for site in self._sites if (site / top).exists()), None)
        if site is None or not (site / path).is_file():
            return None
        return Source(path, (site / path).read_bytes().decode(errors="surrogateescape"))


def parse(text: str) -> ast.Module | None:
    try:
        return syntax_tree(text)
    except (SyntaxError, ValueError):
        return None


_NO_ARGUMENTS = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])


def _fold(node: ast.AST) -> None:
    """A function keeps a mark of where its body starts, and of whether that is a docstring."""
    if isinstance(node, Function):
        lines = span_of(node.body[0])
        mark = ast.Expr(ast.Constant("")) if is_text(node.body[0]) else ast.Pass()
        mark.lineno, mark.end_lineno = lines.start + 1, lines.stop
        node.args, node.body = _NO_ARGUMENTS, [mark]
    for child in () if isinstance(node, Function) else ast.iter_child_nodes(node):
        _fold(child)


def bound_names(node: ast.AST) -> set[str]:
    if isinstance(node, Function | ast.ClassDef):
        return {node.name}
    if isinstance(node, Import):
        return {bound_by(alias) for alias in node.names}
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return {node.id}
    return {name for child in ast.iter_child_nodes(node) for name in bound_names(child)}


def bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def is_text(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def span_of(node: ast.stmt) -> range:
    first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
    return range(first - 1, node.end_lineno or node.lineno)
