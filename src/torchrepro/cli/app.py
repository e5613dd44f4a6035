"""The commands and their flags. Each imports its work only when run, to keep --help quick."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from torchrepro.cli import completion
from torchrepro.cli.options import (
    AxisOptions,
    Json,
    LabOptions,
    ProbeOptions,
    ScriptArgs,
    StackOptions,
    Target,
    release_option,
    with_options,
)

app = typer.Typer(
    help="Reproduce, bisect and explain PyTorch bugs on pinned historical stacks.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
cache = typer.Typer(help="List or prune the store of stacks.", rich_markup_mode=None)
app.add_typer(cache, name="cache")


@app.command()
@with_options
def run(
    options: ProbeOptions,
    target: Target,
    args: ScriptArgs = None,
    only: Annotated[
        list[str] | None, Option(metavar="ID", help="Lab: only these experiments; * is a wildcard.")
    ] = None,
    timeline: Annotated[
        bool, Option("--timeline", help="Lab: measure its timelines again.")
    ] = False,
    first: Annotated[str | None, release_option("--from", help="With --timeline.")] = None,
    last: Annotated[str | None, release_option("--to", help="With --timeline.")] = None,
    allow_missing: Annotated[
        bool, Option("--allow-missing", help="Lab: pass even if some stacks cannot be had.")
    ] = False,
) -> None:
    """Run a lab with its experiments, or a script once."""
    from torchrepro.cli import run as work

    lab_options = LabOptions(only or [], timeline, first, last, allow_missing)
    raise typer.Exit(work.run(options, target, args or [], lab_options))


@app.command()
@with_options
def bisect(
    options: AxisOptions,
    target: Target,
    args: ScriptArgs = None,
    first: Annotated[str | None, release_option("--from", help="The oldest to try.")] = None,
    last: Annotated[str | None, release_option("--to", help="The newest to try.")] = None,
    bad: Annotated[str | None, release_option(help="One that has the bug.")] = None,
    exhaustive: Annotated[bool, Option("--all", help="Probe every one.")] = False,
    repeat: Annotated[
        int, Option(min=1, max=1000, metavar="N", help="Runs of each, for a flaky bug.")
    ] = 1,
    explain: Annotated[bool, Option("--explain", help="Find the lines behind each edge.")] = False,
) -> None:
    """Find when a bug appeared and when it was fixed."""
    from torchrepro.cli import bisect as work

    wanted = work.SearchOptions(first, last, bad, exhaustive, repeat, explain)
    raise typer.Exit(work.bisect(options, target, args or [], wanted))


@app.command()
@with_options
def explain(
    options: AxisOptions,
    target: Target,
    good: Annotated[str, release_option(help="A release without the bug.")],
    bad: Annotated[str, release_option(help="A release with it, older or newer.")],
    args: ScriptArgs = None,
) -> None:
    """Find the Python lines between two releases that cause or fix a bug."""
    from torchrepro.cli import explain as work

    raise typer.Exit(work.explain(options, target, args or [], good, bad))


@app.command()
def new(
    name: Annotated[str, Argument(help="The lab is made in labs/NAME.")],
    source: Annotated[Path, Option("--from", metavar="SCRIPT", help="The bug's script.")],
    args: ScriptArgs = None,
    torch: Annotated[str, release_option(help="The reported release.")] = "current",
    gpus: Annotated[int, Option(min=0, max=8, metavar="N")] = 0,
    match: Annotated[list[str] | None, Option(metavar="REGEX", help="The bug's words.")] = None,
    extras: Annotated[list[str] | None, Option("--with", metavar="REQUIREMENT")] = None,
) -> None:
    """Turn a script into a lab."""
    from torchrepro.cli import new as work

    work.new(
        name, source, args or [], torch=torch, gpus=gpus, match=match or [], extras=extras or []
    )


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
        bool, Option("--paste", help="Print one lab's report as a single file for an issue.")
    ] = False,
) -> None:
    """Write lab reports from their evidence."""
    from torchrepro.cli import report as work

    raise typer.Exit(work.report(labs or [], out, merge or [], check=check, paste=paste))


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
    from torchrepro.cli import shell as work

    raise typer.Exit(work.shell(options, words or []))


@app.command()
def build(
    stack: Annotated[
        str, Argument(help="A named stack, or a torch release.", autocompletion=completion.stacks)
    ],
) -> None:
    """Build the self-contained image torchrepro:STACK."""
    from torchrepro.cli import build as work

    work.build(stack)


@app.command()
def doctor(json: Json = False) -> None:
    """Say which runners and GPU modes work here, and how to get the others."""
    from torchrepro.cli import doctor as work

    raise typer.Exit(work.doctor(json))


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
