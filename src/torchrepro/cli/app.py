"""The commands and their flags. Each imports its work only when run, to keep --help quick."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from torchrepro import __version__
from torchrepro.cli import completion
from torchrepro.cli.command import ARGUMENTS, Command
from torchrepro.cli.flags import DryRun, Json, Paste, ScriptArgs, Targets, with_options
from torchrepro.cli.printing import answer, printer
from torchrepro.cli.terminal import TerminalProgress
from torchrepro.settings.options import (
    BisectOptions,
    CheckOptions,
    ExplainOptions,
    MatrixOptions,
    NewOptions,
    RunOptions,
    ShrinkOptions,
    StackOptions,
    TriageOptions,
)

if TYPE_CHECKING:
    from torchrepro.api._results import Answer

app = typer.Typer(
    help="Reproduce, bisect and explain PyTorch bugs on pinned historical stacks.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
cache = typer.Typer(help="List or prune the store of stacks.", rich_markup_mode=None)
app.add_typer(cache, name="cache")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"torchrepro {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def _call(
    name: str, targets: str | list[str], args: list[str], options: dict[str, Any], dry_run: bool
) -> "Answer":
    from torchrepro import api

    with closing(TerminalProgress()) as progress:
        work = partial(api.plan, name) if dry_run else getattr(api, name)
        result: Answer = work(targets, *([args] if args else []), progress=progress, **options)
    return result


def _targets_and_args(
    context: typer.Context, words: list[str] | None, options: dict[str, Any]
) -> tuple[list[str], list[str]]:
    """What follows `--` is the script's, unless nothing else names what to run."""
    words = words or []
    count = len(words) - context.meta[ARGUMENTS] or int("module" not in options)
    return words[:count], words[count:]


def _add_command_on_a_script(name: str, declared: type, does: str) -> None:
    def command(
        options: dict[str, Any],
        context: typer.Context,
        words: Targets = None,
        json: Json = False,
        paste: Paste = False,
        dry_run: DryRun = False,
    ) -> None:
        show = printer(json, paste)
        show(_call(name, *_targets_and_args(context, words, options), options, dry_run))

    command.__annotations__["options"] = declared
    app.command(name, cls=Command, help=does)(with_options(command))


_add_command_on_a_script("run", RunOptions, "Run a script, a project's tests, or a lab.")
_add_command_on_a_script(
    "matrix", MatrixOptions, "Run tests or a training on several releases, and say what changes."
)
_add_command_on_a_script("bisect", BisectOptions, "Find when a bug appeared and when it was fixed.")
_add_command_on_a_script(
    "explain",
    ExplainOptions,
    "Find the lines and the commit between two releases that cause or fix a bug.",
)


@app.command(cls=Command)
@with_options
def shrink(
    options: ShrinkOptions,
    context: typer.Context,
    words: Targets = None,
    json: Json = False,
    dry_run: DryRun = False,
) -> None:
    """Cut a script down to what its bug needs."""
    answer(_call("shrink", *_targets_and_args(context, words, {}), {**options}, dry_run), json)


@app.command(cls=Command)
@with_options
def triage(
    options: TriageOptions,
    reports: Annotated[
        list[str], Argument(metavar="REPORT.md|URL...", help="Bug reports, or GitHub issues.")
    ],
    json: Json = False,
    paste: Paste = False,
    dry_run: DryRun = False,
) -> None:
    """Answer bug reports, each with a comment to paste."""
    show = printer(json, paste)
    show(_call("triage", reports if reports[1:] else reports[0], [], {**options}, dry_run))


@app.command(cls=Command)
@with_options
def check(
    options: CheckOptions,
    labs: Annotated[
        list[str] | None,
        Argument(
            help="Default: your labs, or else the shipped ones.", autocompletion=completion.labs
        ),
    ] = None,
    json: Json = False,
    paste: Paste = False,
    dry_run: DryRun = False,
) -> None:
    """Say whether the labs' bugs are there on one release."""
    show = printer(json, paste)
    show(_call("check", labs or [], [], {**options}, dry_run))


@app.command(cls=Command)
@with_options
def new(
    options: NewOptions,
    name: Annotated[str, Argument(help="The lab is made in labs/NAME.")],
    source: Annotated[
        str, Option("--from", metavar="SCRIPT|REPORT", help="The bug's script, or its report.")
    ],
    args: ScriptArgs = None,
) -> None:
    """Turn a script or a bug report into a lab."""
    from torchrepro.cli.new import new_lab

    print(new_lab(name, source, args or [], options, TerminalProgress()))


@app.command("list", cls=Command)
def list_(json: Json = False) -> None:
    """Show the labs, the named stacks and the torch releases."""
    from torchrepro.cli import listing

    listing.show_catalogue(json)


@app.command(cls=Command)
def report(
    labs: Annotated[
        list[str] | None,
        Argument(help="Default: all that have evidence.", autocompletion=completion.labs),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where the pages go.")] = Path("reports"),
    evidence: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Where the evidence is. Default: --out if any is, else reports."
        ),
    ] = None,
    merge: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="First add an evidence file or folder from elsewhere."),
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Write nothing; exit 1 if a report is out of date.")
    ] = False,
    paste: Annotated[
        bool, Option("--paste", help="Print one lab's report, or any report's file, for an issue.")
    ] = False,
) -> None:
    """Write lab reports from their evidence."""
    from torchrepro.cli.lab_reports import write_reports

    raise typer.Exit(
        write_reports(labs or [], out, evidence, merge or [], check=check, paste=paste)
    )


@app.command(cls=Command)
@with_options
def shell(
    options: StackOptions,
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[STACK] [-- COMMAND]", help="Default: bash.", autocompletion=completion.stacks
        ),
    ] = None,
) -> None:
    """Open a shell in a stack, with its GPUs."""
    from torchrepro.cli.shell import open_shell

    raise SystemExit(open_shell(words or [], options))


@app.command(cls=Command)
def build(
    stack: Annotated[
        str, Argument(help="A named stack, or a torch release.", autocompletion=completion.stacks)
    ],
) -> None:
    """Build the self-contained image torchrepro:STACK."""
    from torchrepro.cli.shell import build_stack_image

    print(build_stack_image(stack))


@app.command(cls=Command)
def doctor(
    json: Json = False,
    verify: Annotated[
        bool, Option("--verify", help="Also check every file in the store against its hash.")
    ] = False,
) -> None:
    """Say which runners and GPU modes work here, and how to get the others."""
    from torchrepro.cli import listing

    raise typer.Exit(listing.show_checks(json, verify=verify))


@cache.callback(invoke_without_command=True)
def cache_default(context: typer.Context, json: Json = False) -> None:
    if context.invoked_subcommand is None:
        cache_list(json)


@cache.command("list", cls=Command)
def cache_list(json: Json = False) -> None:
    """Show what is stored, least recently used first."""
    from torchrepro.cli import listing

    listing.show_store(json)


@cache.command(cls=Command)
def prune(
    to: Annotated[str | None, Option(metavar="SIZE", help="Default: the size cap.")] = None,
    everything: Annotated[bool, Option("--all", help="All that is not in use.")] = False,
) -> None:
    """Evict the least recently used stacks."""
    from torchrepro.cli import listing

    listing.prune_store("0" if everything else to)
