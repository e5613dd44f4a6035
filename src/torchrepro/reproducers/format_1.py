"""Recognising a script and its packages in evidence of format 1, which stored them otherwise."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchrepro.errors import UsageError
from torchrepro.reproducers.bundle import (
    TOTAL_LIMIT,
    Bundle,
    contents_of,
    files_named,
    files_of_package,
    has_module,
)
from torchrepro.reproducers.reproducer import digest_of
from torchrepro.source.references import references


def format_1_digest(bundle: Bundle) -> str:
    """That format took in whole packages, and any module that a string could name."""
    folder, files, waiting = bundle.folder, dict(bundle.files), [bundle.name]
    seen = set(waiting)
    while waiting:
        used = references(files[waiting.pop()])
        names = {text for text in used.modules | used.strings if re.fullmatch(r"[\w.]+", text)}
        tops = {top for name in names if has_module(folder, top := name.partition(".")[0])}
        found = [file for top in tops - bundle.provided for file in files_of_package(folder / top)]
        for file in filter(Path.is_file, [*found, *files_named(used.strings, folder)]):
            name = file.relative_to(folder).as_posix()
            if name not in seen and file.stat().st_size <= TOTAL_LIMIT:
                seen.add(name)
                with suppress(UsageError):
                    files[name] = files.get(name) or contents_of(name, file)
                    waiting += [name] if name.endswith(".py") else []
    return digest_of(files)


def could_come_from(pins: Sequence[str], requirements: Sequence[str]) -> bool:
    """Format 1 holds only the pins that were added; the stack may meet a requirement itself."""
    versions = {name: version for name, _, version in (pin.partition("==") for pin in pins)}
    asked = [
        (canonicalize_name(each.name), each.specifier) for each in map(Requirement, requirements)
    ]
    added = [(versions[name], specifier) for name, specifier in asked if name in versions]
    if not added:
        return not pins and not any("==" in text for text in requirements)
    return all(specifier.contains(version, prereleases=True) for version, specifier in added)
