"""Keeping a stack running with torch imported, and forking it for each probe.

Its records guide a search and prove nothing, since a fork is not quite a new process.
"""

import ast
import os
import re
import select
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import PurePosixPath

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import Record
from torchrepro.gpus.modes import GpuPlan
from torchrepro.probing.executors.protocol import Hook
from torchrepro.probing.probe import Probe
from torchrepro.probing.replies import observation_from
from torchrepro.probing.staging import staged
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.reproducers.script import RANK_LAUNCHER
from torchrepro.runners.protocol import REPLY_LIMIT, Job, Runner
from torchrepro.source.compiling import COMPILER
from torchrepro.source.syntax import tree_of
from torchrepro.stacks.stack import resolve
from torchrepro.stacks.store import Store

_GRACE_SECONDS = 120  # past a trial's limit; the first trial also waits for the imports
_LONGEST_LIFE = 24 * 3600
_LOADS_DYNAMO = re.compile(r"optim|compile|dynamo|export|checkpoint|distributed")


def modules_to_preload(script: Reproducer) -> list[str]:
    """Empty where it is not safe: for tests, or when the script acts before its imports."""
    own = {PurePosixPath(name).parts[0].removesuffix(".py") for name in script.files}
    own |= {PurePosixPath(name).stem for name in script.files}
    modules: list[str] = []
    for node in tree_of(script.files[script.name]).body:
        if isinstance(node, ast.Import):
            names = [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names = [node.module, *(f"{node.module}.{each.name}" for each in node.names)]
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            continue
        else:
            break
        if any(name.partition(".")[0] in own for name in names):
            break
        modules += names
    if not any(name.partition(".")[0] == "torch" for name in modules):
        return []
    if script.launcher[:-2] == RANK_LAUNCHER:
        modules.append("torch.distributed.run")
    elif script.launcher:
        return []
    modules += ["torch._dynamo"] if _LOADS_DYNAMO.search(script.text) else []
    return modules + (["torch._inductor.compile_fx"] if COMPILER in script.inferred else [])


class Warm(ExitStack):
    """For probes that differ only in the text of their script."""

    def __init__(self, store: Store, runner: Runner, modules: Sequence[str]) -> None:
        super().__init__()
        self._store, self._runner, self._modules = store, runner, modules
        self._idle: defaultdict[object, list[_Server]] = defaultdict(list)

    def perform(self, probe: Probe, on_start: Hook, check: Hook) -> Record:
        idle = self._idle[probe.stack.lock, probe.stack.torch, probe.stack.extras, probe.toolchain]
        try:
            server = idle.pop()
        except IndexError:
            server = self.enter_context(_Server())
            server.start(probe, self._store, self._runner, self._modules)
        on_start()
        try:
            record = server.run(probe, check)
        except BaseException:
            server.close()  # the next trial starts another
            raise
        idle.append(server)
        return record


class _Server(ExitStack):
    _thread = threading.Thread()

    def start(self, probe: Probe, store: Store, runner: Runner, modules: Sequence[str]) -> None:
        stack, gpus = resolve(probe.recipe, store), GpuPlan(probe.gpu, probe.card_ids)
        stage = self.enter_context(staged(runner, stack, gpus, store, probe.toolchain))
        self.callback(self._await_its_end)  # after the pipes and the job's lock are let go
        job = self.enter_context(stage.probe(probe.reproducer, probe.limits.seconds, traced=False))
        self._own_paths = stage.own_paths() | {str(store.root): "/store"}
        self._folder = stage.folder / "job"
        *python, _, description = job.command
        command = [*python, str(stage.inside / "trials.py"), description, *modules]
        job = replace(job, command=command, ends_after_one_line=False)
        self._thread = threading.Thread(target=_serve, args=[runner, job], daemon=True)
        self._requests, self._replies = map(self._pipe, ("requests", "replies"))
        self._thread.start()

    def run(self, probe: Probe, check: Hook) -> Record:
        script, seconds = probe.reproducer, probe.limits.seconds
        (self._folder / "script" / script.name).write_bytes(script.files[script.name])
        os.write(self._requests, b"\n")
        reply, deadline = b"", time.monotonic() + seconds + _GRACE_SECONDS
        while not reply.endswith(b"\n"):
            check()
            if select.select([self._replies], [], [], 0.2)[0]:
                reply += os.read(self._replies, 1 << 16)
            elif not self._thread.is_alive():
                raise UnavailableError("The process that runs the trials has ended.")
            if time.monotonic() > deadline or len(reply) > REPLY_LIMIT:
                raise UnavailableError("The process that runs the trials gave no answer.")
        return probe.record_of(observation_from(reply, probe, self._own_paths))

    def _pipe(self, name: str) -> int:
        """Open at both ends, so that neither side waits for the other to arrive."""
        os.mkfifo(self._folder / name)
        descriptor = os.open(self._folder / name, os.O_RDWR)
        self.callback(os.close, descriptor)
        return descriptor

    def _await_its_end(self) -> None:
        if self._thread.is_alive():
            self._thread.join(_GRACE_SECONDS)


def _serve(runner: Runner, job: Job) -> None:
    with suppress(UnavailableError):  # the trial that is waiting reports it
        runner.run(job, _LONGEST_LIFE)
