"""Checking a call's keywords, and writing the call as a command."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from torchrepro.errors import UsageError, suggest
from torchrepro.evidence.redaction import is_secret, scrubbed
from torchrepro.issues.issue import is_url
from torchrepro.report.page import CommandLine
from torchrepro.reproducers.kinds import file_of
from torchrepro.settings.options import Where, declared, flag_name, listed
from torchrepro.stacks.network import without_credentials


def check_keywords(kind: type, options: Mapping[str, Any]) -> None:
    known = declared(kind)
    for keyword, value in options.items():
        if keyword not in known:
            raise UsageError(f"There is no option {keyword!r}. {suggest(keyword, known)}")
        wanted, flag = known[keyword]
        try:
            TypeAdapter(wanted).validate_python(value, strict=True)
        except ValidationError as error:
            advice = error.errors()[0]["msg"]
            raise UsageError(f"{keyword} cannot be {value!r}. {advice}.") from None
        if flag.within and value is not None and not flag.within[0] <= value <= flag.within[1]:
            low, high = flag.within
            raise UsageError(f"{flag_name(keyword, flag)} is {value}. Give {low:g} to {high:g}.")


def as_command(
    command: str, kind: type, target: Where, args: Sequence[str], options: Mapping[str, Any]
) -> CommandLine:
    """As another person would type it, with their copy of the script."""
    file = Path() if is_url(target) else file_of(target)
    shown = str(target).replace(str(file), file.name, 1) if file.is_absolute() else str(target)
    words = ["torchrepro", command, shown]
    for keyword, (_, flag) in declared(kind).items():
        value, spelled = options.get(keyword), flag_name(keyword, flag)
        if value is None or value is False or not flag.repeats_the_run:
            continue
        if value is True:
            words.append(spelled)
            continue
        for each in [f"{value:g}"] if isinstance(value, int | float) else listed(value):
            if keyword == "env" and is_secret(*each.partition("=")[::2]):
                each = each.partition("=")[0]
            words += [f"{spelled}={each}"] if each.startswith("-") else [spelled, each]
    return CommandLine(_publishable(words), _publishable(args))


def _publishable(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(scrubbed(without_credentials(word)) for word in words)
