"""Applying hunks to a base tree, with the helpers and imports that the new lines need."""

import ast
import copy
from collections import defaultdict
from collections.abc import Collection, Iterable
from difflib import unified_diff
from functools import cached_property, lru_cache

from torchrepro.explain.checks import differ_only_in_checks
from torchrepro.explain.hunks import Hunk, addition
from torchrepro.explain.sources import Definition, Import, Source, Tree, bound_by, parse


class Transplant:
    def __init__(
        self, base: Tree, donor: Tree, hunks: Iterable[Hunk], nearby: Collection[str]
    ) -> None:
        """`nearby` are the files in which to look for a method that new lines call."""
        self._base, self._donor, self._nearby = base, donor, nearby
        self._hunks: set[Hunk] = set()
        self._imports: dict[str, dict[str, int]] = defaultdict(dict)  # path -> code -> line
        self._new_files: dict[str, str] = {}
        self._attributes = set[str]().union(*(self._pair(path)[0].attributes for path in nearby))
        for hunk in sorted(hunks, key=_position):
            self._add(hunk)

    @cached_property
    def files(self) -> dict[str, str]:
        """The new text of each file that changes."""
        paths = {hunk.path for hunk in self._hunks} | self._imports.keys()
        return dict(sorted((self._new_files | {path: self._text(path) for path in paths}).items()))

    @cached_property
    def is_valid_python(self) -> bool:
        def was_parsed(path: str) -> bool:
            source = self._base.source(path)
            return source is not None and source.tree is not None

        return all(_parses(text) for path, text in self.files.items() if was_parsed(path))

    def changes_only_checks(self) -> bool:
        olds = {path: self._base.source(path) for path in self.files}
        return all(
            (old := olds[path]) is not None and differ_only_in_checks("".join(old.lines), text)
            for path, text in self.files.items()
        )

    def patch(self) -> str:
        """For `patch -p1` or `git apply` in the base's site-packages."""
        lines = []
        for path, text in self.files.items():
            old = self._base.source(path)
            before, name = (old.lines, f"a/{path}") if old else ([], "/dev/null")
            for line in unified_diff(before, Source(path, text).lines, name, f"b/{path}"):
                lines.append(
                    line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"
                )
        return "".join(lines)

    def hunks_around(self, path: str, line: int) -> set[Hunk]:
        """The hunk that wrote a line of the new file, or else those in the same definition."""
        ours = {hunk for hunk in self._hunks if hunk.path == path}
        lines = self._lines(path) if ours else []
        if not 0 < line <= len(lines):
            return set()
        if writer := lines[line - 1][1]:
            return {writer}
        definition = Source(path, self._text(path)).definition_at(line)
        return {hunk for hunk in ours if definition and hunk.definition == definition.key}

    def _text(self, path: str) -> str:
        lines = [line for line, _ in self._lines(path)]
        return "".join(line.removesuffix("\n") + "\n" for line in lines[:-1]) + "".join(lines[-1:])

    def _lines(self, path: str) -> list[tuple[str, Hunk | None]]:
        """Each line of the new file, with the hunk that it came from."""
        base, donor = self._pair(path)
        edits: list[tuple[range, list[str], Hunk | None]] = [
            (range(line, line), [code + "\n"], None)
            for code, line in sorted(self._imports.get(path, {}).items())
        ]
        for hunk in sorted((each for each in self._hunks if each.path == path), key=_position):
            edits.append((hunk.base, donor.lines[hunk.donor.start : hunk.donor.stop], hunk))
        lines: list[tuple[str, Hunk | None]] = []
        done = 0
        for old, new, origin in sorted(edits, key=lambda edit: (edit[0].start, edit[0].stop)):
            lines += [(line, None) for line in base.lines[done : old.start]]
            lines += [(line, origin) for line in new]
            done = max(done, old.stop)
        return lines + [(line, None) for line in base.lines[done:]]

    def _pair(self, path: str) -> tuple[Source, Source]:
        base, donor = self._base.source(path), self._donor.source(path)
        assert base and donor
        return base, donor

    def _add(self, hunk: Hunk) -> None:
        if hunk in self._hunks:
            return
        self._hunks.add(hunk)
        donor = self._pair(hunk.path)[1]
        definition = donor.definitions.get(hunk.definition)
        nodes = donor.nodes_by_line(definition) if definition else {}
        for line, node in ((at, each) for at in hunk.donor for each in nodes.get(at, ())):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self._need_name(hunk.path, node.id)
                # All but a method's body sees the class's names: decorators and defaults too.
                if definition and definition.parent and line in definition.own_parts[0]:
                    self._need_name(hunk.path, node.id, definition.parent)
            elif isinstance(node, ast.Attribute):
                self._need_attribute(node.attr)
            elif isinstance(node, Import):
                self._need_modules(hunk.path, node)

    def _need_name(self, path: str, name: str, parent: str = "") -> None:
        base, donor = self._base.source(path), self._donor.source(path)
        if not base or not donor or base.binding(name, parent):
            return
        for definition in donor.binding(name, parent):
            if isinstance(definition.node, Import):
                self._add_import(base, donor, definition, name)
            elif definition.key not in base.definitions:
                self._add(addition(definition, base, donor))

    def _need_attribute(self, name: str) -> None:
        """By name alone, since types are not known; so only if nothing nearby has that name."""
        if name in self._attributes:
            return
        self._attributes.add(name)
        for base, donor in (
            pair for pair in map(self._pair, self._nearby) if name in pair[1].attributes
        ):
            for each in donor.bindings.get(name, ()):
                has_a_place = not each.parent or each.parent in base.definitions
                is_new = each.key not in base.definitions and not isinstance(each.node, Import)
                if has_a_place and is_new:
                    self._add(addition(each, base, donor))

    def _add_import(self, base: Source, donor: Source, definition: Definition, name: str) -> None:
        node = copy.copy(definition.node)
        assert isinstance(node, Import)
        node.names = [alias for alias in node.names if bound_by(alias) == name]
        if (code := ast.unparse(node)) not in self._imports[base.path]:
            futures = [each for each in base.definitions.values() if "__future__" in each.key]
            line = addition(definition, base, donor).base.start
            self._imports[base.path][code] = max([line, *(each.lines.stop for each in futures)])
            self._need_modules(base.path, node)

    def _need_modules(self, path: str, node: Import) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                self._need_module(alias.name)
            return
        package = path.split("/")[: -node.level] if node.level else []
        dotted = ".".join([*package, *filter(None, [node.module])])
        self._need_module(dotted)
        for alias in node.names:
            self._need_module(f"{dotted}.{alias.name}")
            if module := self._base.module(dotted):
                self._need_name(module.path, alias.name)

    def _need_module(self, dotted: str) -> None:
        module, (parent, _, _) = self._donor.module(dotted), dotted.rpartition(".")
        has_its_package = self._base.module(dotted.partition(".")[0])
        if not module or not has_its_package or self._base.module(dotted):
            return
        if module.path not in self._new_files:
            self._new_files[module.path] = module.text
            self._need_module(parent)
            tree = parse(module.text)
            for node in ast.walk(tree) if tree else ():
                if isinstance(node, Import):
                    self._need_modules(module.path, node)


@lru_cache(maxsize=300)  # one mix and the next differ in few files
def _parses(text: str) -> bool:
    return parse(text) is not None


def _position(hunk: Hunk) -> tuple[str, int, int]:
    return hunk.path, hunk.base.start, hunk.donor.start
