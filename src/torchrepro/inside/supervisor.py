"""Run one script, and print what happened as a single JSON object.

    python supervisor.py JOB_FILE

Both runners start this, so time limits, the output cap and clean-up are the same in each.
"""

import ctypes
import fcntl
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any, Dict, List, Optional

KEPT_BYTES = 64 * 1024  # at each end of the output
_REPORT_BYTES = 256 * 1024
_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
_OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


class CappedLog:
    def __init__(self) -> None:
        self.head, self.tail, self.size = b"", b"", 0

    def add(self, chunk: bytes) -> None:
        room = KEPT_BYTES - len(self.head)
        self.head += chunk[:room]
        self.tail = (self.tail + chunk[room:])[-KEPT_BYTES:]
        self.size += len(chunk)

    @property
    def omitted(self) -> int:
        return self.size - len(self.head) - len(self.tail)

    def text(self) -> str:
        gap = "\n[{} bytes left out]\n".format(self.omitted) if self.omitted else ""
        return (self.head + gap.encode() + self.tail).decode("utf-8", "replace")


def watch_caller(lock_path: str, gone: threading.Event) -> None:
    """The caller holds this lock for as long as it lives, kill -9 or not."""
    lock = os.open(lock_path, os.O_RDONLY)

    def wait() -> None:
        fcntl.flock(lock, fcntl.LOCK_SH)
        gone.set()

    with suppress(OSError):
        try:
            # If this succeeds, locks do not cross this mount and only the time limit is left.
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            threading.Thread(target=wait, daemon=True).start()


def children() -> List[int]:
    found = []
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open("/proc/{}/stat".format(entry), "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(entry))
    return found


def end_descendants() -> None:
    """Orphans come to us as their subreaper, so this reaches those in other sessions too."""
    while True:
        pids = children()
        if not pids:
            return
        for pid in pids:
            with suppress(ProcessLookupError):
                if os.getpgid(pid) != os.getpgrp():
                    os.killpg(os.getpgid(pid), signal.SIGKILL)
            os.kill(pid, signal.SIGKILL)
        for pid in pids:
            os.waitpid(pid, 0)


def oom_kills() -> int:
    for path in _OOM_COUNTERS:
        with suppress(OSError), open(path) as counters:
            return sum(int(line.split()[1]) for line in counters if line.startswith("oom_kill "))
    return 0


def read_report(path: str) -> str:
    """The script can reach these files: follow no link, wait on no pipe, and read little."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return (file.read(_REPORT_BYTES) or b"").decode("utf-8", "replace")
    except OSError:
        return ""


def collect(script: "subprocess.Popen[bytes]", log: CappedLog, limit: float, lock: str) -> bool:
    """Gather output until the script ends. Returns whether it had to be stopped."""
    assert script.stdout
    caller_gone = threading.Event()
    watch_caller(lock, caller_gone)
    signal.signal(signal.SIGINT, lambda number, frame: caller_gone.set())
    deadline, pipes = time.monotonic() + limit, [script.stdout.fileno()]
    while script.poll() is None and time.monotonic() < deadline and not caller_gone.is_set():
        if select.select(pipes, [], [], 0.05 if pipes else 0.005)[0]:
            chunk = os.read(pipes[0], KEPT_BYTES)
            log.add(chunk)
            pipes = pipes if chunk else []
    stopped = script.poll() is None
    script.kill()
    script.wait()
    end_descendants()
    for chunk in iter(lambda: os.read(pipes[0], KEPT_BYTES) if pipes else b"", b""):
        log.add(chunk)
    return stopped


def supervise(job: Dict[str, Any]) -> Dict[str, Any]:
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # closes our /proc entry, and so our stdout, to the script

    work = os.path.join(job["scratch"], "work")
    shutil.copytree(job["files"], work)
    reports = {name: os.path.join(job["scratch"], name) for name in ("ending", "events", "trace")}
    env = dict(os.environ, **job["env"])
    env.update(TORCHREPRO_ENDING=reports["ending"], TORCHREPRO_GPU_EVENTS=reports["events"])
    if job["traced"]:
        env["TORCHREPRO_TRACE"] = reports["trace"]

    log, started, kills_before = CappedLog(), time.monotonic(), oom_kills()
    script = subprocess.Popen(
        [sys.executable, os.path.join(job["files"], job["script"]), *job["args"]],
        cwd=work,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    stopped = collect(script, log, job["timeout"], job["lock"])
    death: Optional[int] = -script.returncode if script.returncode < 0 and not stopped else None
    return {
        "exit_code": script.returncode if script.returncode >= 0 else None,
        "signal": death,
        "timed_out": stopped,
        "out_of_memory": script.returncode != 0 and oom_kills() > kills_before,
        "output": log.text(),
        "omitted_bytes": log.omitted,
        "ending": read_report(reports["ending"]),
        "events": read_report(reports["events"]),
        "trace": read_report(reports["trace"]),
        "seconds": round(time.monotonic() - started, 2),
    }


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as job_file:
        print(json.dumps(supervise(json.load(job_file))))
