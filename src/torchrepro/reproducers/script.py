"""A Python script, run as `python script.py`."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.evidence.records import UNTESTED
from torchrepro.reproducers.bundle import Bundle, read_source
from torchrepro.reproducers.format_1 import format_1_digest
from torchrepro.reproducers.reproducer import Invocation, Reproducer
from torchrepro.reproducers.surroundings import mount_of, settable, variables_of
from torchrepro.source.commands import (
    Command,
    Launch,
    launch_needed_by,
    quoted_command,
    takes_its_rank_as_an_argument,
)
from torchrepro.source.compiling import compiler_need
from torchrepro.source.needs import PACKAGES, needs_of, other_device
from torchrepro.source.pasted import as_python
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
) -> Reproducer:
    """Python source that stands at `path`, with all that it uses. Other kinds build on this.

    The probe's folder stands for `root`, by default the script's own. The files `along` come too.
    """
    if invocation.edit:
        text = invocation.edit(source.decode(errors="surrogateescape"))
        source = text.encode(errors="surrogateescape")
    folder = root or path.resolve().parent
    cwd, name = invocation.cwd or folder, path.resolve().relative_to(folder).as_posix()
    bundle = Bundle(folder, name, source, invocation.provided, project=cwd)
    if (module := name.removesuffix(".py")) in bundle.modules & {"torch", "numpy", *PACKAGES}:
        raise UsageError(f"{path} would be imported in place of {module}. Rename it.")
    for included in (*along, *invocation.include):
        bundle.include(included, cwd)
    code = code_of(bundle.own_sources)
    command = quoted_command(path.name, source.decode(errors="replace"), code)
    # A lab states its arguments, and its stored results are of those.
    arguments = () if invocation.args or invocation.top else command.arguments
    # A comment may be a stranger's, so it gets only files that the script could name itself.
    bundle.take_named({argument.rpartition("=")[2] for argument in arguments})
    given = (bundle.bring_along(arg, cwd) if invocation.cwd else arg for arg in invocation.args)
    args = (*given, *arguments)
    stated = variables_of(invocation.env)
    variables = [] if invocation.top else settable(command.variables, but=stated)
    origins, env = tuple(dict.fromkeys([folder, cwd])), variables_of(variables) | stated
    launch = _launch(command, code, invocation, env)
    needs = needs_of(bundle.own_sources, bundle.from_the_stack, launch, code)
    on_the_hub = [each for each in needs.models if not any((o / each[0]).exists() for o in origins)]
    inferred = compiler_need(bundle.files, name)
    if invocation.gpus != 0 and (device := other_device(code)):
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
    return Reproducer(
        name,
        args,
        bundle.files,
        bundle.imports,
        env=env,
        mounts=tuple(mount_of(cwd / each, origins, bundle.files) for each in invocation.mount),
        launcher=launcher,
        import_paths=(".",) if "/" in name else (),
        inferred=inferred,
        origins=origins,
        passed_on=tuple(each for each in invocation.env if "=" not in each),
        needs=replace(needs, models=tuple(on_the_hub)),
        format_1_digest=format_1_digest(bundle) if invocation.edit else "",
    )


def _launch(
    command: Command, code: str, invocation: Invocation, env: Mapping[str, str]
) -> Launch | None:
    if invocation.processes:
        return Launch(invocation.processes, takes_its_rank_as_an_argument(code))
    if invocation.processes == 0 or env.keys() & {"RANK", "LOCAL_RANK", "MASTER_ADDR"}:
        return None
    return command.launch or launch_needed_by(code)
