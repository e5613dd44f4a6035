"""Showing typer the options that `settings/options.py` declares."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from torchrepro.cli import completion
from torchrepro.settings.options import Flag, Places, Variables, Where, Words, declared, flag_name

Targets = Annotated[
    list[str] | None,
    Argument(
        metavar="TARGET",
        help="A script, or - to pipe it in; tests, as folders, files or FILE::TEST; a notebook, "
        "a lab or a bug report. What follows -- is for the script, or for pytest.",
        autocompletion=completion.labs,
    ),
]
DryRun = Annotated[
    bool, Option("--dry-run", help="List what would be inferred, downloaded and run.")
]
ScriptArgs = Annotated[list[str] | None, Argument(metavar="[-- ARGS]", help="For the script.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]
Paste = Annotated[bool, Option("--paste", help="Print the report, as one comment for an issue.")]

_TYPED_AS: dict[object, object] = {
    Words | None: list[str] | None,
    Variables | None: list[str] | None,
    Places | None: list[Path] | None,
    Where | None: str | None,
}


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Each key of a command's first parameter becomes a flag. Only those given are passed."""
    first, *own = inspect.signature(command).parameters.values()
    options = declared(first.annotation)

    @wraps(command)
    def expanded(**values: Any) -> None:
        given = {keyword: values.pop(keyword) for keyword in options}
        command({key: v for key, v in given.items() if v is not None and v is not False}, **values)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in own]
    parameters += [_parameter(keyword, *declaration) for keyword, declaration in options.items()]
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    return expanded


def _parameter(keyword: str, kind: object, flag: Flag) -> inspect.Parameter:
    low, high = flag.within or (None, None)
    option = Option(
        *filter(None, [flag.short, flag_name(keyword, flag)]),
        metavar=flag.metavar,
        help=flag.help,
        min=low,
        max=high,
        autocompletion=flag.offers and getattr(completion, flag.offers),
    )
    return inspect.Parameter(
        keyword,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if kind is bool else None,
        annotation=Annotated[_TYPED_AS.get(kind, kind), option],
    )
