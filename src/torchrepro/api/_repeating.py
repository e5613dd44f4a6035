"""Writing a call as the command that another person would type."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torchrepro.evidence.secrets import is_secret
from torchrepro.issues.issue import is_issue, is_url
from torchrepro.report.command_line import CommandLine, Option
from torchrepro.reproducers.kinds import PIPED, STDIN, file_of
from torchrepro.reproducers.requirements import Requirements
from torchrepro.settings.case import Case
from torchrepro.settings.options import Where, declared, flag_name, listed

_NAME_A_PATH = ("include", "mount", "wheel", "wheels", "requirements", "good", "script")


def as_command(
    command: str,
    kind: type,
    target: Where,
    options: Mapping[str, Any],
    case: Case,
    is_a_lab: bool,
    others: Sequence[str] = (),
) -> CommandLine:
    """Its reader stands in the current folder, or beside a script that was named in full."""
    file = Path() if is_url(target) else file_of(target)
    script, files, given = case.request.script, dict[str, str](), list[Option]()
    base, shown = Path.cwd(), PIPED if target == STDIN else str(target)
    if file.is_absolute():
        base = script.origins[0] if script.targets else file.parent
        shown = shown.replace(
            str(file), os.path.relpath(file.resolve(), base) if script.targets else file.name, 1
        )
    more = script.targets[1:] if file.is_absolute() else tuple(_from(base, each) for each in others)
    if file.suffix.lower() == ".ipynb":  # a page shows it as a script
        shown = str(Path(shown).with_suffix(".py"))
    if installs := script.installs.as_text():
        files[name := f"{file.stem}-installs.txt"] = installs
        given.append(("--requirements", name))
    for keyword, (_, flag) in declared(kind).items():
        value, spelled = options.get(keyword), flag_name(keyword, flag)
        if value is None or value is False or not flag.repeats_the_run:
            continue
        if value is True:
            given.append((spelled, None))
            continue
        for typed in [f"{value:g}"] if isinstance(value, int | float) else listed(value):
            each = _from(base, typed) if keyword in _NAME_A_PATH else typed
            if keyword == "env" and is_secret(*each.partition("=")[::2]):
                each = each.partition("=")[0]
            if keyword == "match":
                each = script.without_secrets(each)
            if keyword == "requirements" and not is_a_lab:
                (found := Requirements()).add_file(Path(typed))
                each = Path(each).name if Path(each).is_absolute() else each
                files[each] = found.as_text()
            given.append((spelled, each))
    args = _args_from(base, case.settings.args or ()) if not is_a_lab else ()
    needs_a_report = is_issue(target) and not is_url(target)
    shown = "" if options.get("module") else shown
    return CommandLine(command, shown, tuple(given), args, files, needs_a_report, more)


def _args_from(base: Path, args: Sequence[str]) -> tuple[str, ...]:
    parts = (arg.partition("=") if arg.startswith("-") else ("", "", arg) for arg in args)
    return tuple(option + equals + _from(base, value) for option, equals, value in parts)


def _from(base: Path, typed: str) -> str:
    """A path within the reader's folder, by the way from there. Other text stays as it is."""
    path = Path(os.path.normpath(Path.cwd() / typed))
    is_as_typed = not Path(typed).is_absolute() and base == Path.cwd()
    if is_as_typed or not typed or not os.path.lexists(path):
        return typed
    return str(path.relative_to(base) if path.is_relative_to(base) else path)
