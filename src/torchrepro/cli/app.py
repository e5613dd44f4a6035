"""The commands and their flags. Each imports its work only when run, to keep --help quick."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from torchrepro import __version__
from torchrepro.cli import completion
from torchrepro.cli.flags import Json, Paste, ScriptArgs, Target, with_options
from torchrepro.cli.printing import answer, printer
from torchrepro.cli.terminal import TerminalProgress
from torchrepro.settings.options import (
    BisectOptions,
    CheckOptions,
    ExplainOptions,
    NewOptions,
    RunOptions,
    ShrinkOptions,
    StackOptions,
    TriageOptions,
)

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


def _add_command_on_a_script(name: str, declared: type, does: str) -> None:
    def command(
        options: dict[str, Any],
        target: Target,
        args: ScriptArgs = None,
        json: Json = False,
        paste: Paste = False,
    ) -> None:
        from torchrepro import api

        show = printer(json, paste)
        show(getattr(api, name)(target, args or [], progress=TerminalProgress(), **options))

    command.__annotations__["options"] = declared
    app.command(name, help=does)(with_options(command))


_add_command_on_a_script("run", RunOptions, "Run a lab with its experiments, or a script once.")
_add_command_on_a_script("bisect", BisectOptions, "Find when a bug appeared and when it was fixed.")
_add_command_on_a_script(
    "explain", ExplainOptions, "Find the Python lines between two releases that cause or fix a bug."
)


@app.command()
@with_options
def shrink(
    options: ShrinkOptions, target: Target, args: ScriptArgs = None, json: Json = False
) -> None:
    """Cut a script down to what its bug needs."""
    from torchrepro import api

    answer(api.shrink(target, args or [], progress=TerminalProgress(), **options), json)


@app.command()
@with_options
def triage(
    options: TriageOptions,
    reports: Annotated[
        list[str], Argument(metavar="REPORT.md|URL...", help="Bug reports, or GitHub issues.")
    ],
    json: Json = False,
    paste: Paste = False,
) -> None:
    """Answer bug reports, each with a comment to paste."""
    from torchrepro import api

    show = printer(json, paste)
    show(api.triage(reports if reports[1:] else reports[0], progress=TerminalProgress(), **options))


@app.command()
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
) -> None:
    """Say whether the labs' bugs are there on one release."""
    from torchrepro import api

    show = printer(json, paste)
    show(api.check(labs or [], progress=TerminalProgress(), **options))


@app.command()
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


@app.command("list")
def list_(json: Json = False) -> None:
    """Show the labs, the named stacks and the torch releases."""
    from torchrepro.cli import listing

    listing.show_catalogue(json)


@app.command()
def report(
    labs: Annotated[
        list[str] | None,
        Argument(help="Default: all that have evidence.", autocompletion=completion.labs),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where the evidence is.")] = Path("reports"),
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

    raise typer.Exit(write_reports(labs or [], out, merge or [], check=check, paste=paste))


@app.command()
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


@app.command()
def build(
    stack: Annotated[
        str, Argument(help="A named stack, or a torch release.", autocompletion=completion.stacks)
    ],
) -> None:
    """Build the self-contained image torchrepro:STACK."""
    from torchrepro.cli.shell import build_stack_image

    print(build_stack_image(stack))


@app.command()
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


@cache.command("list")
def cache_list(json: Json = False) -> None:
    """Show what is stored, least recently used first."""
    from torchrepro.cli import listing

    listing.show_store(json)


@cache.command()
def prune(
    to: Annotated[str | None, Option(metavar="SIZE", help="Default: the size cap.")] = None,
    everything: Annotated[bool, Option("--all", help="All that is not in use.")] = False,
) -> None:
    """Evict the least recently used stacks."""
    from torchrepro.cli import listing

    listing.prune_store("0" if everything else to)
