"""A Python script, run as `python script.py`."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.evidence.records import UNTESTED
from torchrepro.reproducers.bundle import SOURCE_LIMIT, Bundle, read_source
from torchrepro.reproducers.format_1 import format_1_digest
from torchrepro.reproducers.project import home_of
from torchrepro.reproducers.reproducer import Invocation, Reproducer
from torchrepro.reproducers.requirements import Requirements
from torchrepro.reproducers.surroundings import mount_of, settable, variables_of
from torchrepro.reproducers.whole_project import add_its_project, reaches_out
from torchrepro.source.commands import (
    Command,
    Launch,
    launch_needed_by,
    quoted_command,
    takes_its_rank_as_an_argument,
)
from torchrepro.source.compiling import compiler_need
from torchrepro.source.live_code import live_sources
from torchrepro.source.needs import PACKAGES, Needs, needs_of, other_device
from torchrepro.source.pasted import as_python
from torchrepro.source.references import references
from torchrepro.source.switches import chooses_the_cpu
from torchrepro.source.syntax import code_of
from torchrepro.text import count_of

RANK_LAUNCHER = ("-m", "torchrepro_launch")


class PlainScript:
    def accepts(self, path: Path) -> bool:
        return True

    def load(self, path: Path, invocation: Invocation) -> Reproducer:
        if path.suffix.lower() == ".sh":
            raise UsageError(
                f"{path} is a shell script. Give the Python file that it runs, with --env and "
                "`-- ARGS`."
            )
        return runnable(path, as_python(read_source(path)), invocation)


def runnable(
    path: Path,
    source: bytes,
    invocation: Invocation,
    root: Path | None = None,
    along: Sequence[Path] = (),
    folders: Sequence[Path] = (),
    *,
    is_tests: bool = False,
) -> Reproducer:
    """Python source that stands at `path`, with all that it uses. Other kinds build on this.

    The probe's folder stands for `root`, by default the script's own. The files `along` come too,
    with what they use, and so does all that is in the `folders`.
    """
    if invocation.edit:
        text = invocation.edit(source.decode(errors="surrogateescape"))
        source = text.encode(errors="surrogateescape")
    bundle = _bundle_of(path, source, invocation, root)
    cwd, name = invocation.cwd or bundle.folder, bundle.name
    if (module := name.removesuffix(".py")) in bundle.modules & {"torch", "numpy", *PACKAGES}:
        raise UsageError(f"{path} would be imported in place of {module}. Rename it.")
    for included in (*along, *invocation.include):
        bundle.include(included, cwd)
    code = code_of(bundle.own_sources)
    command = _command_in_its_comments(path.name, source, code, invocation)
    # A lab states its arguments, and its stored results are of those.
    arguments = () if invocation.args or invocation.top else command.arguments
    # A comment may be a stranger's, so it gets only files that the script could name itself.
    bundle.take_named({argument.rpartition("=")[2] for argument in arguments})
    given = (bundle.bring_along(arg, cwd) if invocation.cwd else arg for arg in invocation.args)
    args = (*given, *arguments)
    stated = variables_of(invocation.env)
    variables = [] if invocation.top else settable(command.variables, but=stated)
    origins, env = tuple(dict.fromkeys([bundle.folder, cwd])), variables_of(variables) | stated
    launch = _launch(command, code, invocation, env)
    needs, inferred = _needs(bundle, args, launch, origins)
    if invocation.gpus != 0 and not needs.chooses_the_cpu and (device := other_device(code)):
        inferred[UNTESTED] = (
            f"the script asks for the device {device}, which no probe has; add --gpus 0 if the "
            "CPU is meant"
        )
    if arguments or variables:
        inferred["command"] = f"{shlex.join([*variables, *arguments])}, from its comment"
    if bundle.from_the_project:
        inferred["project"] = f"{', '.join(bundle.from_the_project)} from the current folder"
    launcher: tuple[str, ...] = ()
    if launch:
        processes = launch.processes or invocation.gpus or max(needs.gpus, 2)
        told_by = "argument" if launch.by_argument else "variable"
        launcher = (*RANK_LAUNCHER, str(processes), told_by)
        if not invocation.processes:
            inferred["launcher"] = f"torch's launcher, with {count_of(processes, 'rank')}"
        if launch.by_argument and takes_its_rank_as_an_argument(code):
            inferred["rank"] = "--local_rank as the script spells it, unless that may be the bug"
    imports, declared = bundle.imports, Requirements()
    earlier_digest = format_1_digest(bundle) if invocation.edit else ""
    if invocation.with_its_project:
        declared, noted = add_its_project(bundle, args, folders, invocation.no_infer, is_tests)
        inferred |= noted
    has_a_src = invocation.with_its_project and any(e.startswith("src/") for e in bundle.files)
    return Reproducer(
        name,
        args,
        bundle.files,
        imports,
        env=env,
        mounts=tuple(mount_of(cwd / each, origins, bundle.files) for each in invocation.mount),
        launcher=launcher,
        import_paths=(*["."] * ("/" in name), *["src"] * has_a_src),
        inferred=inferred,
        origins=origins,
        passed_on=tuple(each for each in invocation.env if "=" not in each),
        unnamed=frozenset(bundle.unnamed),
        declared=declared,
        needs=needs,
        format_1_digest=earlier_digest,
    )


def _bundle_of(path: Path, source: bytes, invocation: Invocation, root: Path | None) -> Bundle:
    """A script that needs its project around it is run from the current folder."""
    folder = root or path.resolve().parent
    cwd, is_a_projects = invocation.cwd or folder, invocation.with_its_project
    home = home_of(folder) if is_a_projects else None
    bundle = Bundle(
        folder,
        path.resolve().relative_to(folder).as_posix(),
        source,
        invocation.provided,
        project=home if home and home in cwd.parents else cwd,
        keeps_src=is_a_projects and bool(home or root),
    )
    may_move = home and not root and cwd in folder.parents and "files" not in invocation.no_infer
    if not (may_move and reaches_out(bundle, cwd)):
        return bundle
    whole = _bundle_of(path, source, invocation, cwd)
    # It may also open the data beside it as if it had been started there.
    data = (name for name in bundle.files if not name.endswith(".py"))
    whole.files |= {name: bundle.files[name] for name in data if not (cwd / name).exists()}
    return whole


def _needs(
    bundle: Bundle, args: Sequence[str], launch: Launch | None, origins: Sequence[Path]
) -> tuple[Needs, dict[str, str]]:
    """With the entry for `inferred` that asks for a compiler, if it needs one."""
    named = (bundle.files.get(arg.rpartition("=")[2], b"")[:SOURCE_LIMIT] for arg in args)
    sources = bundle.own_sources
    live = live_sources(sources, args, b"\n".join(named).decode(errors="replace"))
    before, after = ({m for e in each for m in references(e).modules} for each in (sources, live))
    modules = [each for each in bundle.from_the_stack if each not in before - after]
    needs = needs_of(live, modules, launch, code_of(live))
    on_the_hub = [each for each in needs.models if not any((o / each[0]).exists() for o in origins)]
    needs = replace(needs, models=tuple(on_the_hub), chooses_the_cpu=chooses_the_cpu(args))
    return needs, compiler_need(live)


def _command_in_its_comments(
    name: str, source: bytes, code: str, invocation: Invocation
) -> Command:
    if "launcher" in invocation.no_infer:
        return Command()
    text = source.decode(errors="replace")
    # In a bug report, a launcher beside a plain command tends to be the case that fails.
    return quoted_command(name, text, code, prefers_alone=invocation.with_its_project)


def _launch(
    command: Command, code: str, invocation: Invocation, env: Mapping[str, str]
) -> Launch | None:
    if invocation.processes:
        return Launch(invocation.processes, takes_its_rank_as_an_argument(code))
    is_declined = invocation.processes == 0 or "launcher" in invocation.no_infer
    if is_declined or env.keys() & {"RANK", "LOCAL_RANK", "MASTER_ADDR"}:
        return None
    return command.launch or launch_needed_by(code)
