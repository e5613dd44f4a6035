"""What a script reads from its surroundings, for runs in which no watcher could see it."""

import re


def asks_for_a_gpu(source: str) -> bool:
    return bool(re.search(r"^[^#\n]*cuda\.(is_available|device_count)\(", source, re.MULTILINE))


def reads_its_input(source: str) -> bool:
    uses = re.findall(r"^[^#\n]*\bsys\.stdin\b(\.\w+| *=(?!=))?", source, re.MULTILINE)
    replaces_it = any("=" in use for use in uses)
    return not replaces_it and bool({*uses} - {".isatty", ".fileno", ".encoding", ".close"})


def variables_read(source: str) -> list[str]:
    """Any name in capitals that it does not set may be one, in a script that reads variables."""
    if not re.search(r"\benviron\b|\bgetenv\b", source):
        return []
    assigned = re.findall(r"""\[['"](\w+)['"]\]\s*=[^=]""", source)
    found = re.findall(r"""(?:environ(?:\.get)?|getenv)[\[(]\s*['"](\w+)['"]""", source)
    found += re.findall(r"""['"]([A-Z][A-Z0-9_]+)['"]""", source)
    return [name for name in dict.fromkeys(found) if name not in assigned]
