"""Keeping a stack running with torch imported, and forking it for each probe.

Its records guide a search and prove nothing, since a fork is not quite a new process.
"""

import ast
import json
import os
import re
import select
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import Record
from torchrepro.evidence.storage import SUFFIX, Evidence
from torchrepro.files import write_atomically
from torchrepro.gpus.modes import GpuPlan
from torchrepro.probing.executors.executor import Executor
from torchrepro.probing.executors.protocol import Hook, Remote
from torchrepro.probing.executors.slots import shared_slots
from torchrepro.probing.least_stack import on_the_least_stack
from torchrepro.probing.probe import Probe
from torchrepro.probing.prober import Prober
from torchrepro.probing.replies import observation_from
from torchrepro.probing.request import Request
from torchrepro.probing.staging import staged
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.reproducers.script import RANK_LAUNCHER
from torchrepro.runners.protocol import REPLY_LIMIT, Job, Runner
from torchrepro.source.compiling import COMPILER
from torchrepro.source.syntax import tree_of
from torchrepro.stacks.overlays import ChangedFiles
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.store import Store

_GRACE_SECONDS = 120  # past a trial's limit; the first trial also waits for the imports
_MOST_IDLE = 4  # processes for one stack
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
    if script.launcher and script.launcher[:-2] != RANK_LAUNCHER:
        return []
    # Ahead of the script's other parts of torch, whose files a trial is likelier to change.
    large = ["torch", *["torch.distributed.run"] * bool(script.launcher)]
    large += ["torch._dynamo"] if _LOADS_DYNAMO.search(script.text) else []
    first = next(at for at, name in enumerate(modules) if name.partition(".")[0] == "torch")
    modules = [*dict.fromkeys([*modules[:first], *large, *modules[first:]])]
    return modules + (["torch._inductor.compile_fx"] if COMPILER in script.inferred else [])


@contextmanager
def forking(prober: Prober, request: Request) -> Iterator[Prober | None]:
    """A prober for variants of the request that differ in their script's text or in a last overlay.

    None where forks will not do. Their time and memory are not a new process's.
    """
    modules = modules_to_preload(request.script)
    if (
        not modules
        or request.symptom.name in ("time", "memory")
        or isinstance(prober.runner, Remote)
    ):
        yield None
        return
    evidence, width = prober.evidence, prober.executing.width
    if evidence:  # apart, so that no other command takes a fork for a probe
        name = evidence.path.name.removesuffix(SUFFIX) + ".trials.jsonl"
        evidence = Evidence(evidence.path.with_name(name), prober.progress)
    with (
        _Servers(prober.store, prober.runner, modules) as servers,
        closing(Executor(servers.perform, shared_slots(width), prober.executor)) as forks,
    ):
        yield replace(prober, executor=forks, evidence=evidence, given={})


class _Servers(ExitStack):
    def __init__(self, store: Store, runner: Runner, modules: Sequence[str]) -> None:
        super().__init__()
        self._store, self._runner, self._modules = store, runner, modules
        self._idle: defaultdict[object, list[_Server]] = defaultdict(list)  # the latest used last
        self._lock = threading.Lock()

    def perform(self, probe: Probe, on_start: Hook, check: Hook) -> Record:
        on_start()
        return on_the_least_stack(probe, self._store, partial(self._perform_on, probe, check))

    def _perform_on(self, probe: Probe, check: Hook, stack: Stack) -> Record:
        changes: dict[str, str] = {}
        if stack.overlays and isinstance(last := stack.overlays[-1].lay_out, ChangedFiles):
            stack, changes = replace(stack, overlays=stack.overlays[:-1]), last.files
        layers, overlays = (e.name for e in stack.layers), (e.digest for e in stack.overlays)
        idle, tried = self._idle[*layers, *overlays, probe.toolchain], list[_Server]()
        while True:
            with self._lock:
                known = next((each for each in reversed(idle) if each not in tried), None)
                idle[:] = [each for each in idle if each is not known]
            tried.append(server := known or self.enter_context(_Server()))
            try:
                if not known:
                    with_files = (self._store, self._runner, self._modules, changes)
                    server.start(probe, stack, *with_files)
                record = server.run(probe, changes, check)
            except BaseException:
                server.close()  # the next trial starts another
                raise
            with self._lock:
                idle.insert(len(idle) if record else 0, server)
                spare, idle[:] = idle[:-_MOST_IDLE], idle[-_MOST_IDLE:]
            for each in spare:
                each.close()
            if record:
                return record
            if not known:
                raise UnavailableError("A trial changes a file that Python loads as it starts.")


class _Server(ExitStack):
    _thread = threading.Thread()

    def start(
        self,
        probe: Probe,
        stack: Stack,
        store: Store,
        runner: Runner,
        modules: Sequence[str],
        changes: Mapping[str, str],
    ) -> None:
        gpus = GpuPlan(probe.gpu, probe.card_ids)
        stage = self.enter_context(staged(runner, stack, gpus, store, probe.toolchain))
        self.callback(self._await_its_end)  # after the pipes and the job's lock are let go
        job = self.enter_context(stage.probe(probe.reproducer, probe.limits.seconds, traced=False))
        self._own_paths = stage.own_paths() | {str(store.root): "/store"}
        self._folder = stage.folder / "job"
        self._write(changes)
        *python, _, description = job.command
        command = [*python, str(stage.inside / "trials.py"), description, *modules]
        job = replace(job, command=command, ends_after_one_line=False)
        self._thread = threading.Thread(target=_serve, args=[runner, job], daemon=True)
        self._requests, self._replies = map(self._pipe, ("requests", "replies"))
        self._thread.start()

    def run(self, probe: Probe, changes: Mapping[str, str], check: Hook) -> Record | None:
        """None if it has loaded a file that is to change, or has paused far too early."""
        script, seconds = probe.reproducer, probe.limits.seconds
        (self._folder / "script" / script.name).write_bytes(script.files[script.name])
        self._write(changes)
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
        if not reply.strip():
            return None
        return probe.record_of(observation_from(reply, probe, self._own_paths))

    def _write(self, changes: Mapping[str, str]) -> None:
        write_atomically(self._folder / "changes.json", json.dumps(changes))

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
