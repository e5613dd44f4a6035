"""Probes on the workers of a Dask cluster. Dask places them, and repeats those that it loses."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from torchrepro.errors import TorchreproError, UnavailableError, UsageError
from torchrepro.evidence.records import Cpu, Record, RunnerName
from torchrepro.gpus.cards import Card
from torchrepro.probing.executors import worker
from torchrepro.probing.executors.protocol import Hook
from torchrepro.probing.executors.worker import Machine
from torchrepro.probing.probe import Probe
from torchrepro.runners.protocol import Job, RunnerError
from torchrepro.stacks.store import Store
from torchrepro.text import count_of, one_line

_SECONDS_TO_CONNECT = 10
_DASKS_LOGGERS = [f"distributed.{name}" for name in ("client", "core", "utils", "batched")]
_SECONDS_FOR_A_WORKER = 600  # a batch system may be slow to start one


class Cluster:
    """It stands where a runner does, so that a probe is planned for the machines that run it."""

    def __init__(self, address: str, name: RunnerName, image: str | None, store: Store) -> None:
        self.name, self._address, self._image, self._store = name, address, image, store
        self._known: dict[str, Machine | str] = {}  # by worker: its machine, or why it is unfit
        self._cpu: Cpu | None = (
            None  # the first fit worker's; results from two kinds do not compare
        )
        self._lock = threading.Lock()
        self._client = _connect(address)
        for logger in _DASKS_LOGGERS:
            logging.getLogger(logger).addFilter(self._is_logged)
        try:
            machines = self._fit_workers(lambda: None)
            threads = self._client.nthreads()
        except BaseException:
            self.close()
            raise
        self.width: int = sum(threads.get(each, 1) for each in machines)
        store.progress.note(f"The cluster has {count_of(len(machines), 'worker')} for probes.")

    def close(self) -> None:
        with suppress(OSError):
            self._client.close()
        for logger in _DASKS_LOGGERS:
            logging.getLogger(logger).removeFilter(self._is_logged)

    def _is_logged(self, entry: logging.LogRecord) -> bool:
        """Dask logs a lost connection with its traceback, and `_errors` says it in a sentence."""
        return not entry.exc_info and "reconnect" not in entry.getMessage()

    def cards(self) -> list[Card]:
        """Of the worker that has most."""
        if not (cards := max((each.cards for each in self._machines()), key=len, default=())):
            raise UnavailableError("No worker has a card that probes can use. Use --gpu virtual.")
        return list(cards)

    def as_run(self, probe: Probe) -> list[Probe]:
        """Workers may differ in their base image and memory limit, which are in the key."""
        return [*filter(None, (each.fitted(probe) for each in self._machines()))]

    def perform(self, probe: Probe, on_start: Hook, check: Hook) -> Record:
        from distributed import KilledWorker

        title = f"Running {probe.reproducer.name} on torch {probe.stack.torch}, on the cluster"
        with self._errors(), self._store.progress.spinner(title):
            on_start()
            try:
                while (reply := self._reply(probe, check)) is None:
                    self._store.progress.note("A worker has gone; its probe goes to another.")
            except KilledWorker:
                raise UnavailableError("Each worker that tried this probe died.") from None
        return Record.model_validate_json(reply)

    def place(self, host: Path, role: str) -> Path:
        return host  # only `explain` lays a stack out here, to read its source

    def scratch(self, host: Path) -> Path:
        return host

    def run(self, job: Job, timeout: float) -> NoReturn:
        raise UsageError("This step cannot run on a cluster. Drop --cluster.")

    def interact(self, job: Job) -> NoReturn:
        self.run(job, 0)

    def _reply(self, probe: Probe, check: Hook) -> str | None:
        """None when every worker that the probe was meant for has gone."""
        workers, is_bound = self._workers_for(probe, check)
        future = self._client.submit(
            worker.perform,
            *(probe.to_json(), self._image, worker.version()),
            pure=False,
            workers=workers or None,
            allow_other_workers=bool(workers) and not is_bound,
        )
        try:
            while True:
                with suppress(TimeoutError):
                    return str(future.result(timeout=1))
                check()
                # Dask leaves a task waiting for an address that will never come back.
                if not self._fit_workers(check).keys() & workers and workers:
                    running = self._client.processing().values()
                    if not any(future.key in keys for keys in running):
                        return None
        finally:
            future.release()

    def _workers_for(self, probe: Probe, check: Hook) -> tuple[list[str], bool]:
        """Those that it prefers, and whether no other will do."""
        machines = self._fit_workers(check)
        able = sorted(address for address, machine in machines.items() if machine.fitted(probe))
        if not able:
            raise UnavailableError("No worker has the cards for this probe any more.")
        if probe.alone:  # times from two machines cannot be compared
            return able[:1], True
        if len(able) < len(self._known) or probe.gpu.cards:
            return self._holding(probe, able) or able, True
        return self._holding(probe, able), False

    def _holding(self, probe: Probe, workers: Sequence[str]) -> list[str]:
        if torch := probe.stack.torch_sha256:
            has = self._client.run(worker.has_torch, torch, workers=workers, on_error="ignore")
            return [address for address, has_it in has.items() if has_it]
        return []

    def _machines(self) -> list[Machine]:
        with self._lock:
            return [each for _, each in sorted(self._known.items()) if isinstance(each, Machine)]

    def _fit_workers(self, check: Hook) -> dict[str, Machine]:
        """Waits for a first one. A worker that can run no probe is named once and left out."""
        deadline = time.monotonic() + _SECONDS_FOR_A_WORKER
        with self._lock, self._errors():
            if not (present := self._client.nthreads()):
                self._store.progress.note("Waiting for the cluster's first worker ...")
            while not present:
                if time.monotonic() > deadline:
                    raise RunnerError(f"No worker joined {self._address}. Start one there.")
                check()
                time.sleep(1)
                present = self._client.nthreads()
            self._known = {e: self._known.get(e) or self._meet(e) for e in sorted(present)}
            fit = {each: m for each, m in self._known.items() if isinstance(m, Machine)}
            if not fit:
                raise RunnerError(f"No worker can run probes. {next(iter(self._known.values()))}")
            return fit

    def _meet(self, address: str) -> Machine | str:
        found: Machine | str
        try:
            asked = self._client.run(worker.describe, self.name, self._image, workers=[address])
            found = asked[address]
        except Exception as error:  # as a rule, torchrepro is not installed there
            found = f"{one_line(repr(error))}. Install this version of torchrepro there."
        if isinstance(found, Machine) and found.version != worker.version():
            found = "It has another version of torchrepro. Install this one there."
        if isinstance(found, Machine):
            self._cpu = self._cpu or found.cpu
            if found.cpu != self._cpu:
                found = f"Its CPU is of another kind than the first worker's, {self._cpu.model}."
        if isinstance(found, str):
            self._store.progress.note(f"The worker {address} is left out: {found}")
        return found

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from distributed.client import ClosedClientError, FutureCancelledError

        try:
            yield
        except TorchreproError:
            raise
        except (OSError, ClosedClientError, FutureCancelledError) as error:
            raise RunnerError(
                f"The scheduler at {self._address} went away ({type(error).__name__}). Finished "
                "probes are kept; start it, and run the same command again."
            ) from None


def _connect(address: str) -> Any:
    try:
        from distributed import Client
        from distributed.comm import get_address_host
    except ImportError:
        raise UsageError("--cluster needs Dask. Install 'torchrepro[cluster]'.") from None
    try:
        get_address_host(address)  # a client that refuses its address cannot be closed
        return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except ValueError as error:
        raise UsageError(f"--cluster is {address!r}: {error}. Give tcp://HOST:PORT.") from None
    except (OSError, TypeError) as error:
        raise RunnerError(
            f"No Dask scheduler answers at {address}: {one_line(str(error))}. Start one with "
            "`dask scheduler`, and give the address that it prints."
        ) from None
