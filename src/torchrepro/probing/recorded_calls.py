"""The log of a script's calls, as a part of an observation."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from torchrepro.evidence.records import Call
from torchrepro.probing.native_frames import Named, short_name
from torchrepro.probing.notes import lines_of

# The dispatcher's entry to an op. Releases before 1.10 have only the later ones.
_OP = re.compile(
    r"at::_ops::(\w+)::(?:call|redispatch)$"
    r"|(?:torch::autograd::VariableType|at::\w*Type\w*|at::native)::([a-z_]\w*)$"
)


class _Line(Call):
    """A call's beginning, its end and its script each have one."""

    file: str = ""
    line: int = 0


def calls_from(log: str, entered: Sequence[Named], clean: Callable[[str], str]) -> tuple[Call, ...]:
    """In the order in which they began."""
    fields: dict[int, dict[str, Any]] = defaultdict(dict)
    for line in lines_of(_Line, log) if log else ():
        fields[line.number] |= line.model_dump(exclude_unset=True, exclude={"file", "line"})
        if line.file:
            fields[line.number]["place"] = f"{line.file}:{line.line}"
    for number, functions in _by_call(entered).items():
        fields[number] |= _native_side(functions)
    cleaned: dict[str, str] = {}

    def safe(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: each if key in ("shown", "identifiers") else safe(each)
                for key, each in value.items()
            }
        if isinstance(value, list | tuple):
            return [*map(safe, value)]
        if isinstance(value, str) and value not in cleaned:
            cleaned[value] = clean(value)
        return cleaned[value] if isinstance(value, str) else value

    return tuple(Call(**safe(each)) for _, each in sorted(fields.items()) if each.get("name"))


def _by_call(entered: Sequence[Named]) -> dict[int, list[Named]]:
    found: dict[int, list[Named]] = {}
    functions: list[Named] = []
    for each in entered:
        if not each[0] and (heading := re.fullmatch(r"call (\d{1,9})", each[1])):
            functions = found.setdefault(int(heading[1]), [])
        else:
            functions.append(each)
    return found


def _native_side(functions: Sequence[Named]) -> dict[str, list[str]]:
    matches = [match for _, name, _ in functions if (match := _OP.match(short_name(name)))]
    ops = [match[1] for match in matches if match[1]] or [match[2] for match in matches]
    words = {word for _, name, _ in functions for word in re.findall(r"[A-Za-z_]\w{2,}", name)}
    return {
        "ops": [*dict.fromkeys(re.sub(r"(?<=[a-z\d_])_[A-Z].*", "", each) for each in ops)],
        "identifiers": sorted(words),
        "sources": sorted({source.partition(".")[0] for _, _, source in functions} - {""}),
    }
