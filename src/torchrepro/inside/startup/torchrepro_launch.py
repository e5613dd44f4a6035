"""Start ranks with the launcher that this release of torch has.

    python -m torchrepro_launch PROCESSES variable|argument SCRIPT [ARGUMENT ...]

The second word says how a rank learns its number.
"""

import importlib.util
import os
import re
import runpy
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

processes, told_by, *command = sys.argv[1:]
with socket.socket() as free:
    free.bind(("127.0.0.1", 0))
    port = free.getsockname()[1]
options = ["--nproc_per_node=" + processes, "--master_addr=127.0.0.1", "--master_port=" + str(port)]

launcher = "torch.distributed.launch"
old_launcher = importlib.util.find_spec(launcher)
if told_by == "variable" and importlib.util.find_spec("torch.distributed.run"):
    launcher = "torch.distributed.run"
elif told_by == "variable" and old_launcher:
    with open(str(old_launcher.origin)) as source:
        options += ["--use_env"] if "--use_env" in source.read() else []
if launcher.endswith("run") or "elastic" in dir(sys.modules["torch.distributed"]):
    options.append("--max_restarts=0")  # 1.9 would run a failing script four times


def spell_the_rank(spelling: str) -> None:
    """torch 2.0 renamed the option, and a script knows only the name of its own time."""
    start = subprocess.Popen.__init__

    def start_respelled(self: Any, args: Any, *more: Any, **keywords: Any) -> None:
        if isinstance(args, (list, tuple)):
            args = [re.sub(r"^--local[-_]rank(?==)", spelling, str(each)) for each in args]
        start(self, args, *more, **keywords)

    subprocess.Popen.__init__ = start_respelled  # type: ignore[method-assign]


if told_by == "argument" and "TORCHREPRO_RANK_AS_IT_IS" not in os.environ:
    sources = b"".join(path.read_bytes() for path in Path().rglob("*.py"))
    spellings = set(re.findall(rb"""["'](--local[-_]rank)["']""", sources))
    if len(spellings) == 1:
        spell_the_rank(spellings.pop().decode())

os.environ["TORCHREPRO_LAUNCHER"] = str(os.getpid())
sys.argv[1:] = options + command
runpy.run_module(launcher, run_name="__main__", alter_sys=True)
