"""A script that shares its core with others, by real contention."""

import os
import subprocess
import sys

import pytest

CORE = {min(os.sched_getaffinity(0))}
ON_THE_CORE = f"import atexit, os, time\nos.sched_setaffinity(0, {CORE})\n"


@pytest.fixture
def busy():
    """In a session of its own, as the script is, where the kernel weighs sessions and not threads."""
    spin = f"import os\nos.sched_setaffinity(0, {CORE})\nwhile True: pass"
    others = [
        subprocess.Popen([sys.executable, "-c", spin], start_new_session=True) for _ in range(4)
    ]
    yield
    for each in others:
        each.kill()
        each.wait()


def test_an_error_whose_exit_waits_for_a_core_is_no_hang(cli, busy):
    slow_exit = "atexit.register(lambda end: [None for _ in iter(lambda: time.time() < end, False) if 0], time.time() + 7)\n"
    cli.probe(f"{ON_THE_CORE}{slow_exit}raise ValueError('plain')")
    seen = cli.observation()
    assert seen["seconds"] > 6 and seen["exit_code"] == 1 and "hung_after_error" not in seen


def test_a_time_limit_that_was_spent_waiting_is_said_to_be_and_is_not_reused(cli, busy):
    results = [cli.probe(f"{ON_THE_CORE}while True: pass", "--timeout=3") for _ in range(2)]
    assert "for a free core" in results[0]["reason"] and "never ending" not in results[0]["stderr"]
    assert not results[1]["reused"]
