"""Running one probe on this machine."""

import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial

from torchrepro.evidence.records import Record
from torchrepro.gpus.modes import GpuPlan
from torchrepro.probing.executors.protocol import Hook
from torchrepro.probing.least_stack import on_the_least_stack
from torchrepro.probing.messages import Inbox
from torchrepro.probing.probe import Probe
from torchrepro.probing.replies import fit_to_publish, observation_from
from torchrepro.probing.staging import staged
from torchrepro.runners.protocol import WITHOUT_LIMITS, Runner, RunnerError
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.store import Store

_GRACE_SECONDS = 60  # past the script's limit, before the runner gives up on the supervisor
_SECONDS_TO_START = 0.1  # in which the caller's other work would hold up the calls to the engine


def perform_here(
    store: Store,
    runner: Runner,
    probe: Probe,
    on_start: Hook = lambda: None,
    check: Hook = lambda: None,
) -> Record:
    if probe.reproducer.is_a_strangers and probe.limits.memory is None:
        raise RunnerError(f"{WITHOUT_LIMITS} A bug report is a stranger's code, and is not run so.")
    run_on = partial(perform_on, store, runner, probe, on_start, check)
    return on_the_least_stack(probe, store, run_on)


def perform_on(
    store: Store, runner: Runner, probe: Probe, on_start: Hook, check: Hook, stack: Stack
) -> Record:
    reproducer = probe.script_to_run
    gpus, seconds = GpuPlan(probe.gpu, probe.card_ids), probe.limits.seconds
    with (
        staged(runner, stack, gpus, store, probe.toolchain, check) as stage,
        ThreadPoolExecutor(1) as thread,  # left after the next line, which ends the script
        stage.probe(
            reproducer,
            seconds,
            traced=probe.traced,
            seed=probe.attempt,
            sends_output=probe.is_shown,
            sends_files=bool(probe.keep_in),
        ) as job,
        store.progress.spinner(f"Running {reproducer.title} on torch {stack.info.torch}"),
    ):
        own_paths = stage.own_paths() | {str(store.root): "/store"}
        if probe.is_shown or probe.keep_in:
            job = replace(job, on_stderr=_inbox(probe, store, own_paths).receive)
        running = thread.submit(runner.run, job, seconds + _GRACE_SECONDS)
        wait([running], _SECONDS_TO_START)
        on_start()
        while wait([running], 0.2).not_done:
            check()
        reply = running.result()
    return probe.record_of(observation_from(reply, probe, own_paths))


def _inbox(probe: Probe, store: Store, own_paths: Mapping[str, str]) -> Inbox:
    def show(text: str) -> None:
        store.progress.output(fit_to_publish(text, probe.reproducer, own_paths))

    if folder := probe.keep_in and probe.keep_in / probe.digest:
        shutil.rmtree(folder, ignore_errors=True)  # the same probe may be run a second time
    return Inbox(show, folder)
