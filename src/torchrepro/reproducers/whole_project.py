"""Giving a script or its tests the whole of their project."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from torchrepro.reproducers.bundle import TOTAL_LIMIT, Bundle
from torchrepro.reproducers.declarations import Declarations
from torchrepro.reproducers.project import files_below, home_of, tracked_files
from torchrepro.reproducers.requirements import Requirements
from torchrepro.source.references import references
from torchrepro.source.syntax import code_of
from torchrepro.text import count_of
from torchrepro.units import format_size

_LEADS_UPWARD = re.compile(r"\.parent\.parent|\.parents\[|'\.\.[/']|dirname\([\w.]*dirname\(")


def reaches_out(bundle: Bundle, cwd: Path) -> bool:
    """Whether a script in a folder below `cwd` uses what lies outside its own."""
    code = code_of(bundle.own_sources)
    strings = {text for each in bundle.own_sources for text in references(each).strings}
    named = {text.removeprefix("./").partition("/")[0] for text in strings}
    names_a_file = named & {name.partition("/")[0] for name in tracked_files(cwd)}
    goes_up = "__file__" in code and _LEADS_UPWARD.search(code)
    return bool(bundle.from_the_project or names_a_file or goes_up)


def add_its_project(
    bundle: Bundle,
    args: Sequence[str],
    folders: Sequence[Path],
    no_infer: Collection[str],
    is_tests: bool,
) -> tuple[Requirements, dict[str, str]]:
    """Returns what the project declares, and the entry for `inferred`.

    A script that only happens to lie in a checkout, and uses nothing of it, gets nothing.
    """
    root, tracked = bundle.folder, tracked_files(bundle.folder)
    belongs = bool(bundle.from_the_project or bundle.files.keys() & tracked)
    home = home_of((root / bundle.name).parent) if belongs else None
    if not (home or folders):
        return Requirements(), {}
    declarations = Declarations(home or root)
    declared = declarations.needed_by(bundle.imports, is_tests=is_tests)
    if b"version" in (code := b"".join(bundle.own_sources)) and re.search(
        rb"importlib.metadata|import metadata|pkg_resources", code
    ):
        bundle.files |= declarations.as_if_installed()
    below = [file.relative_to(root).as_posix() for each in folders for file in files_below(each)]
    # Only pytest knows which of them are tests, and a new one is not tracked yet.
    wanted = [name for name in below if name.endswith(".py") or not tracked]
    if "files" in no_infer:
        bundle.fill_up(wanted)
        return declared, {}
    bundle.take_named_in_parts(arg.rpartition("=")[2] for arg in args)
    left_out = bundle.fill_up(dict.fromkeys([*wanted, *tracked]))
    words = f"the project's {count_of(len(bundle.files), 'file')}"
    if left_out:
        words += f", and not {left_out} more that pass {format_size(TOTAL_LIMIT)}"
    return declared, {"files": words} if bundle.unnamed or left_out else {}
