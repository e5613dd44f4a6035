"""Run one script, and print what happened as a single JSON object.

    python supervisor.py JOB_FILE

Both runners start this, so time limits, the output cap and clean-up are the same in each.
"""

import ctypes
import fcntl
import json
import os
import re
import resource
import runpy
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any, Dict, Iterable, List, Optional, Set

_REPORT_BYTES = 1024 * 1024
_SECONDS_AFTER_AN_ERROR = 5  # for threads and exit handlers, before the script counts as hung
_SECONDS_TO_END_LATE = 30  # past the time limit, for a script that has raised on a busy machine
_SECONDS_FOR_ORPHANS = 3  # to finish, once the script has
_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
_OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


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
        if os.fstat(lock).st_size:  # it let go before we came
            gone.set()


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


def read_report(path: str, limit: int = _REPORT_BYTES) -> str:
    """The script can reach these files: follow no link, wait on no pipe, and read little."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return (file.read(limit) or b"").decode("utf-8", "replace")
    except OSError:
        return ""


def read_witness(path: str) -> str:
    """Each entry once, since every forked worker notes the same lines anew."""
    lines = read_report(path, 32 * _REPORT_BYTES).splitlines(True)
    return "".join(sorted(set(lines), key=len))[: 2 * _REPORT_BYTES]


def read_tests(path: str) -> str:
    """If there is no room for every error, the outcomes come first."""
    kept, room = [], 2 * _REPORT_BYTES
    for line in read_report(path, 256 * _REPORT_BYTES).splitlines(True):
        room -= len(line) if line.startswith('{"error": ') else 0
        is_cut = room < 0 and line.startswith('{"error": ')
        kept.append('{"test": ' + line.rpartition(', "test": ')[2] if is_cut else line)
    return "".join(kept)


def send(**message: str) -> None:
    """To the caller, ahead of the reply."""
    print(json.dumps(message), file=sys.stderr, flush=True)


def has_raised(reports: Dict[str, str]) -> bool:
    """The script, or one of its ranks: old launchers wait for the others for ever."""
    if read_report(reports["ending"]).startswith('{"exception": {'):
        return True
    return os.path.exists(reports["notes"] + ".rank-failed")


def helpers(notes: str) -> Set[int]:
    """The processes that libraries started, and those that the script itself has ended."""
    found = set()
    for line in read_report(notes).splitlines():
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            note = json.loads(line)
            if note["note"] == "helper":
                found.add(note["pid"])
    return found


def command_of(pid: int) -> str:
    with suppress(OSError), open("/proc/{}/cmdline".format(pid), "rb") as file:
        return file.read(400).replace(b"\0", b" ").decode("utf-8", "replace").strip()
    return ""


def await_orphans(streams: Any, notes: str) -> List[Dict[str, Any]]:
    """Give the children that the script did not wait for a moment, and say what became of them."""
    orphans: Dict[int, Dict[str, Any]] = {}
    deadline = time.monotonic() + _SECONDS_FOR_ORPHANS
    while time.monotonic() < deadline:
        pids = set(children())
        commands = {pid: command_of(pid) for pid in pids - (helpers(notes) if pids else pids)}
        # A program from a package was started by compiled code, where no watcher sees it.
        own = [pid for pid in commands if "-packages/" not in commands[pid].partition(" ")[0]]
        if not own:
            break
        for pid in own:
            orphan = orphans.setdefault(pid, {"pid": pid, "command": commands[pid], "status": None})
            ended, status = os.waitpid(pid, os.WNOHANG)
            orphan["status"] = status if ended else None
        streams.gather()
    return list(orphans.values())


def beside_us(name: str) -> Dict[str, Any]:
    """Python is isolated here, so it imports nothing from our folder."""
    return runpy.run_path(os.path.join(os.path.dirname(__file__), name))


def native_frames(log: str) -> List[List[str]]:
    """Named here, since only the probe is sure to see the libraries."""
    lines = read_report(log, 8 * _REPORT_BYTES).splitlines()
    return list(beside_us("startup/torchrepro_symbols.py")["named"](lines)) if lines else []


def collect(
    script: "subprocess.Popen[bytes]",
    streams: Any,
    job: Dict[str, Any],
    reports: Dict[str, str],
    orphans: List[Dict[str, Any]],
    stalls: Any,
) -> Dict[str, Any]:
    """Gather output until the script ends. Returns whether it had to be stopped, and why."""
    caller_gone = threading.Event()
    watch_caller(job["lock"], caller_gone)
    signal.signal(signal.SIGINT, lambda number, frame: caller_gone.set())
    deadline = time.monotonic() + job["timeout"]
    clock, has_hung = beside_us("core_waits.py")["OwnClock"](), False
    raised_at: Optional[float] = None
    while script.poll() is None and time.monotonic() < deadline and not caller_gone.is_set():
        streams.gather()
        clock.tick()
        if raised_at is None and has_raised(reports):
            clock.tick(0)
            raised_at = clock.seconds
            deadline += _SECONDS_TO_END_LATE
        has_hung = raised_at is not None and clock.seconds - raised_at >= _SECONDS_AFTER_AN_ERROR
        if has_hung or (stalls and stalls.has_stalled()):
            break
        # It will be run again with more of its stack, once it has said which part.
        if os.path.exists(reports["wants"]) and os.path.getsize(reports["wants"]):
            break
    if stalls and script.poll() is None and not caller_gone.is_set():
        stalls.take_last_look()
    stopped = script.poll() is None
    script.kill()
    if script.wait() == 0:
        orphans += await_orphans(streams, reports["notes"])
    end_descendants()
    return {"timed_out": stopped, "hung": stopped and has_hung, "waited": round(clock.waited, 1)}


def torch_on_the_path(folders: Iterable[str]) -> str:
    """The version that an import would find, for a script that died before it could say."""
    for folder in folders:
        if os.path.isfile(os.path.join(folder, "torch", "__init__.py")):
            with suppress(OSError), open(os.path.join(folder, "torch", "version.py"), "rb") as file:
                found = re.search(rb"(?m)^__version__ = .([\w.+]+)", file.read(4096))
                return found.group(1).decode() if found else ""
            return ""
    return ""


def stall_watch(watch: Dict[str, Any], notes: str, work: str) -> Any:
    if not watch.get("patience"):
        return None
    return beside_us("stalls.py")["StallWatch"](
        watch["patience"], notes + ".stacks", work, command_of
    )


def supervise(job: Dict[str, Any]) -> Dict[str, Any]:
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # closes our /proc entry, and so our stdout, to the script

    work = os.path.join(job["scratch"], "work")
    shutil.copytree(job["files"], work)
    for link, target in job.get("links", {}).items():
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.symlink(target, link)
    names = ("ending", "events", "trace", "notes", "wants")
    reports = {name: os.path.join(job["scratch"], name) for name in names}
    env = dict(os.environ, **job["env"])
    env["TORCHREPRO_ENDING"], env["TORCHREPRO_NOTES"] = reports["ending"], reports["notes"]
    env["TORCHREPRO_GPU_EVENTS"], env["TORCHREPRO_WANTS"] = reports["events"], reports["wants"]
    if job["traced"]:
        env["TORCHREPRO_TRACE"] = reports["trace"]
    stalls = None
    if "TORCHREPRO_WATCH" in env:
        reports.update({name: reports["notes"] + "." + name for name in ("printed", "costs")})
        stalls = stall_watch(json.loads(env["TORCHREPRO_WATCH"]), reports["notes"], work)
        # Threads that spin while they wait make a busy machine many times slower, and unevenly.
        env.setdefault("OMP_WAIT_POLICY", "PASSIVE")

    torch = torch_on_the_path([work, *env.get("PYTHONPATH", "").split(":")])
    written = beside_us("written_files.py")["WrittenFiles"](job["scratch"], work, reports.values())
    targets = job["targets"] or [os.path.join(work, job["script"])]
    started, kills_before = time.monotonic(), oom_kills()
    script = subprocess.Popen(
        [sys.executable, *job.get("launcher", ()), *targets, *job["args"]],
        cwd=work,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    orphans: List[Dict[str, Any]] = []
    assert script.stdout and script.stderr
    pipes = {script.stdout.fileno(): "stdout", script.stderr.fileno(): "stderr"}
    streams = beside_us("streams.py")["Streams"](pipes, send if job["sends_output"] else None)
    end = collect(script, streams, job, reports, orphans, stalls)
    stopped = end["timed_out"]
    death: Optional[int] = -script.returncode if script.returncode < 0 and not stopped else None
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    output, seconds = streams.finish(), round(time.monotonic() - started, 2)
    if job["sends_files"]:
        written.send(send)
    return {
        "exit_code": script.returncode if script.returncode >= 0 else None,
        "signal": death,
        **end,
        "torch": torch if death else "",
        # Outside a container the counter is the whole machine's.
        "out_of_memory": (script.returncode != 0 or os.getpid() == 1)
        and oom_kills() > kills_before,
        **output,
        "seconds": seconds,
        "orphans": orphans,
        "stall": stalls.found if stalls and stopped else None,
        "files_at_exit": written.names(),
        "written": written.checksums() if "TORCHREPRO_WATCH" in env else {},
        "tests": read_tests(reports["notes"] + ".tests"),
        "witness": read_witness(reports["notes"] + ".witness"),
        "crash_stacks": read_report(reports["notes"] + ".crash-stacks"),
        "crash_frames": native_frames(
            reports["notes"] + (".crash" if death else ".crash-of-a-child")
        ),
        "calls": read_report(reports["notes"] + ".calls", 8 * _REPORT_BYTES),
        "entered": native_frames(reports["notes"] + ".entered"),
        "resources": {
            "peak_memory": usage.ru_maxrss * 1024,
            "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
        },
        **{name: read_report(path) for name, path in reports.items()},
    }


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as job_file:
        print(json.dumps(supervise(json.load(job_file))))
