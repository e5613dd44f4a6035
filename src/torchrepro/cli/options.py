"""The options that the probing commands share. Nothing slow is imported here."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from torchrepro.cli import completion

Target = Annotated[
    str,
    Argument(
        metavar="LAB|SCRIPT",
        help="A lab's name or folder, or a script.",
        autocompletion=completion.labs,
    ),
]
ScriptArgs = Annotated[list[str] | None, Argument(metavar="[-- ARGS]", help="For the script.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]


def release_option(*names: str, help: str) -> Any:
    return Option(*names, metavar="V", help=help, autocompletion=completion.versions)


@dataclass
class StackOptions:
    torch: Annotated[str | None, release_option(help="A release; 1.4 is the newest 1.4.x.")] = None
    stack: Annotated[
        str | None,
        Option(metavar="NAME", help="A named stack, or host.", autocompletion=completion.stacks),
    ] = None
    wheel: Annotated[Path | None, Option(metavar="FILE", help="Any torch wheel.")] = None
    apex: Annotated[str | None, Option(metavar="NAME", help="A packaged apex, like 2020-02.")] = (
        None
    )
    extras: Annotated[
        list[str] | None,
        Option("--with", metavar="REQUIREMENT", help="Add a package of the stack's period."),
    ] = None
    source: Annotated[
        list[str] | None,
        Option(metavar="NAME=PATH[@COMMIT]", help="Take a package from your git checkout."),
    ] = None
    runner: Annotated[
        Literal["docker", "local"] | None, Option(help="Default: docker. local is no sandbox.")
    ] = None
    gpus: Annotated[
        int | None, Option(min=0, max=8, metavar="N", help="Default: the lab's count, or 0.")
    ] = None
    gpu: Annotated[
        Literal["nvidia", "split", "virtual", "none"] | None,
        Option(help="GPU mode; --gpus is the count. Default: the best that can work."),
    ] = None
    cards: Annotated[
        str | None, Option(metavar="LIST", help="Real cards, by nvidia-smi's numbers or UUIDs.")
    ] = None
    gpu_memory: Annotated[
        str | None, Option(metavar="SIZE", help="Per virtual GPU. Default: 16GiB.")
    ] = None
    address_order: Annotated[
        Literal["descending", "ascending"] | None,
        Option(help="Of a virtual GPU's allocations. Default: descending."),
    ] = None


@dataclass
class ProbeOptions(StackOptions):
    match: Annotated[
        list[str] | None, Option(metavar="REGEX", help="The bug's words. Repeat for others.")
    ] = None
    ignore_values: Annotated[
        bool, Option("--ignore-values", help="The bug does not depend on what kernels compute.")
    ] = False
    timeout: Annotated[float, Option(min=0.1, max=1e6, metavar="SECONDS", help="Per probe.")] = 300
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Default: reports for a lab, else reports/runs."),
    ] = None
    fresh: Annotated[bool, Option("--fresh", help="Ignore stored evidence.")] = False
    json: Json = False


@dataclass
class AxisOptions(ProbeOptions):
    package: Annotated[
        str | None, Option(metavar="NAME", help="Search this package's releases, on a fixed torch.")
    ] = None
    variant: Annotated[
        str | None, Option(metavar="ID", help="Lab: this experiment or timeline, not its script.")
    ] = None
    budget: Annotated[int, Option(min=1, metavar="N", help="Probes for each explanation.")] = 150


@dataclass(frozen=True)
class LabOptions:
    only: Sequence[str] = ()
    timeline: bool = False
    first: str | None = None
    last: str | None = None
    allow_missing: bool = False


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of a command's first parameter as options of its own."""
    first, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(first.annotation).parameters

    @wraps(command)
    def expanded(**values: Any) -> None:
        command(first.annotation(**{name: values.pop(name) for name in shared}), **values)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in [*own, *shared.values()]]
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    return expanded
