"""How a report's shell commands start its script. They are read, and never run."""

import re
import shlex
from collections.abc import Sequence

from torchrepro.source.commands import quoted_command

_STARTS = re.compile(
    r"(?:[A-Z][A-Z0-9_]*=\S+ +)*(?:torchrun|python[\d.]*) [^`\n]*?\S+\.py\b[^`\n]*"
)
_EXPORT = re.compile(r"export +([A-Z][A-Z0-9_]*=[\w.,:+=\"'-]+) *$")
_ABOUT_ITS_MACHINE = re.compile(r"(\w*PATH|HOME|MASTER_\w+|\w*_IFNAME|LD_\w+|CC|CXX|\w+_DIR)=")


def launch_comment(commands: Sequence[str], name: str) -> str:
    """The command that starts the script, in the form that a script's own comment would have."""
    starts = [found[0] for each in commands for found in _STARTS.finditer(each[:1000])]
    starts = [re.sub(r"\S+\.py\b", name, each, count=1) for each in starts if "_env.py" not in each]
    exported = [found[1] for each in commands if (found := _EXPORT.match(each))]
    launchers = [each for each in starts if re.search(r"torchrun|torch\.distributed", each)]
    # Of several plain commands, one tends to show the case that works.
    start = launchers[0] if launchers else starts[0] if len({*starts}) == 1 else f"python {name}"
    meant = quoted_command(name, " ".join([*exported, re.split(r" +\d?[|>;&]", start)[0]]), "")
    words = [each for each in meant.variables if not _ABOUT_ITS_MACHINE.match(each)]
    if launch := meant.launch:
        program = "python -m torch.distributed.launch" if launch.by_argument else "torchrun"
        words += [program, f"--nproc_per_node={launch.processes or 'gpu'}"]
    elif words or meant.arguments:
        words.append("python")
    return f"# {' '.join(words)} {shlex.join([name, *meant.arguments])}\n" if words else ""
