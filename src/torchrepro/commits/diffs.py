"""What a commit's diff changes: which lines of which files, within which functions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

_NO_CODE = re.compile(r"\s*(//|/\*|\*[ /]|\*$|#\s*include|# |$)")
# The name in what opens an op's entry in YAML, a structured kernel, a class, or a function.
_DEFINED = re.compile(
    r"- (?:func|name): (?P<op>\w+)"
    r"|TORCH_\w+_FUNC2?\((?P<kernel>\w+)"
    r"|(?:struct|class) +(?:\w+_API +)?(?P<class>\w+)"
    r"|(?=[A-Za-z_])[^(]*?\b(?![A-Z_\d]+\(|(?:if|for|while|switch|return|void)\b)"
    r"(?:TH\w*_\()?(?P<function>\w+)(?:<[\w:, ]*>)?\)? ?\("
)


@dataclass(frozen=True)
class FileDiff:
    path: str
    hunks: list[tuple[list[str], list[str]]]  # the lines that each adds, and those that it removes
    definitions: set[str]  # those in which code changes

    @property
    def added(self) -> list[str]:
        return [line for lines, _ in self.hunks for line in lines]

    @property
    def removed(self) -> list[str]:
        return [line for _, lines in self.hunks for line in lines]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.path).name.partition(".")[0]


def file_diffs(patch: str) -> Iterator[FileDiff]:
    """Of a patch with no context. Comments, includes and empty lines are no change."""
    for text in patch.split("\ndiff --git a/")[1:]:
        diff, within = FileDiff(text.partition(" b/")[0], [], set()), None
        for line in "".join(text.partition("\n@@ ")[1:]).split("\n"):
            if line.startswith("@@ "):
                within = _defined_by(line.partition(" @@ ")[2])
                diff.hunks.append(([], []))
            elif line[:1] in ("+", "-") and not _NO_CODE.match(code := line[1:]):
                diff.hunks[-1][line[0] == "-"].append(code)
                within = _defined_by(code) or within
                diff.definitions.update([within] if within else [])
        if any(map(any, diff.hunks)):
            yield diff


def _defined_by(line: str) -> str | None:
    found = None if line[:1] == " " else _DEFINED.match(line[:300])
    if not found or not found.lastgroup:
        return None
    return "structured_" * (found.lastgroup == "kernel") + found[found.lastgroup]
