"""Ctrl-C at awkward moments. The work is a stand-in, since real work meets them only by chance."""

import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace

import pytest

from torchrepro.history import prefetch
from torchrepro.probing.executors.executor import Executor, NotWantedError
from torchrepro.probing.executors.slots import Slots

PROBE = SimpleNamespace(digest="a", alone=False, card_ids=())


class SlowToEnd:
    """Works until it is called off, and interrupts the thread that waits for it."""

    has_cleaned_up = False

    def __call__(self, check, *, interrupts_its_end=False):
        try:
            if not interrupts_its_end:
                self._interrupt()
            for _ in range(500):
                check()
                time.sleep(0.01)
        finally:
            if interrupts_its_end:
                self._interrupt()
            time.sleep(0.2)
            self.has_cleaned_up = True

    def _interrupt(self):
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.fixture
def work():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield SlowToEnd()
    signal.signal(signal.SIGINT, previous)


def test_closing_waits_for_the_probe_that_was_awaited(work):
    def perform(probe, on_start, check):
        on_start()
        work(check)

    with pytest.raises(KeyboardInterrupt), closing(Executor(perform, Slots(2))) as executor:
        next(executor.run([PROBE], lambda: None))
    assert work.has_cleaned_up


def test_a_probe_that_is_asked_for_during_closing_does_not_outlive_it():
    is_queueing, has_closed = threading.Event(), threading.Event()
    outlived = []

    class SlowSlots(Slots):
        def join_the_queue(self, probe):
            is_queueing.set()
            has_closed.wait(0.3)
            return super().join_the_queue(probe)

    def perform(probe, on_start, check):
        outlived.append(has_closed.is_set())
        raise NotWantedError

    def ask():
        with suppress(NotWantedError):
            next(executor.run([PROBE], lambda: None))

    executor = Executor(perform, SlowSlots(2))
    (asking := threading.Thread(target=ask)).start()
    is_queueing.wait()
    executor.close()
    has_closed.set()
    asking.join()
    assert not any(outlived)


def test_stopping_a_prefetch_again_waits_for_its_install(work, monkeypatch):
    is_installing = threading.Event()

    @contextmanager
    def installed(stack, store, check):
        is_installing.set()
        yield work(check, interrupts_its_end=True)

    monkeypatch.setattr(prefetch, "resolve", lambda spec, store, offline: spec)
    monkeypatch.setattr(prefetch, "with_only", lambda parts, stack, store: stack)
    monkeypatch.setattr(prefetch, "installed", installed)
    prefetcher = prefetch.Prefetcher(store=None)
    prefetcher.start("a stack", frozenset())
    is_installing.wait()
    with pytest.raises(KeyboardInterrupt):
        prefetcher.stop()
    prefetcher.stop()
    assert work.has_cleaned_up


def test_an_interrupt_inside_exec_still_exits_with_130(tmp_path):
    """Importing a dataclass runs `exec`, so an early Ctrl-C often lands there."""
    interrupted_run = (
        "import runpy, sys, torchrepro.api;"
        "torchrepro.api.run = lambda *args, **options: exec('raise KeyboardInterrupt');"
        "sys.argv[1:] = ['run', 'bug.py'];"
        "runpy.run_module('torchrepro', run_name='__main__')"
    )
    (tmp_path / "interrupted_run.py").write_text(interrupted_run)
    command = [sys.executable, "-m", "interrupted_run"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "Interrupted. Finished probes are kept.\n")
