"""Run one version of a script after another, with its imports paid for once.

    python trials.py JOB_FILE [MODULE ...]

For each line on the pipe `requests` beside the job's file, a fork of this process does what
supervisor.py does, and writes its answer to the pipe `replies`.

Trials may also change files of the stack, by `changes.json`. The imports then pause ahead of the
first file that the first trial changes, and each fork goes on from there. The answer is an empty
line where another process would do better.
"""

import _posixsubprocess
import atexit
import ctypes
import importlib
import json
import os
import posix
import runpy
import shutil
import signal
import subprocess
import sys
import threading
import types
from contextlib import suppress
from typing import Any, Dict, List, NoReturn, Optional

_PR_SET_DUMPABLE = 4
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
# Each entry is named after its contents, and compiling anew would take most of a trial's time.
_CACHES = ("torchinductor_probe", ".triton")
_import_errors: List[BaseException] = []  # of a trial's changes, for its script to end with


class Forked:
    """What the supervisor needs of subprocess.Popen."""

    def __init__(self, command: List[str], cwd: str, **_: Any) -> None:
        pipes = [os.pipe(), os.pipe()]
        self.pid = os.fork()
        if self.pid == 0:
            os.setsid()
            os.chdir(cwd)
            for stream, (reading, writing) in enumerate(pipes, 1):
                os.dup2(writing, stream)
                os.close(reading)
                os.close(writing)
            vars(sys.modules["sitecustomize"])["_pid"] = os.getpid()
            become_the_script(command[1:])
        for _reading, writing in pipes:
            os.close(writing)
        vars(sys.modules["torchrepro_notes"])["_path"] = ""  # the supervisor is not to be watched
        self.stdout, self.stderr = (open(each, "rb") for each, _ in pipes)  # noqa: SIM115
        self.returncode: Optional[int] = None

    def poll(self, options: int = os.WNOHANG) -> Optional[int]:
        if self.returncode is None:
            ended, status = os.waitpid(self.pid, options)
            if ended:
                self.returncode = -(status & 0x7F) or status >> 8
        return self.returncode

    def wait(self) -> Optional[int]:
        return self.poll(0)

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)


def fork_the_ranks() -> None:
    """torch's launcher then gets a fork where it asks for a new Python."""
    watcher: Any = _posixsubprocess.fork_exec
    execute = watcher.__wrapped__

    def fork_or_execute(*arguments: Any) -> int:
        command, variables, errors, wants_a_session = (arguments[i] for i in (0, 5, 13, 15))
        if list(command[:2]) != [sys.executable, "-u"]:
            return int(execute(*arguments))
        pid = posix.fork()
        if pid:
            return pid
        watcher.__wrapped__ = execute
        os.close(errors)  # as exec would, which tells Popen that the rank has started
        if wants_a_session:
            os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.environb.update(each.split(b"=", 1) for each in variables)
        become_the_script(list(command[2:]))

    watcher.__wrapped__ = fork_or_execute
    os.environ.setdefault("PET_MONITOR_INTERVAL", "0.1")  # older launchers look every 5 s


def become_the_script(argv: List[str]) -> NoReturn:
    if argv[0] == "-m":
        fork_the_ranks()
        argv = [os.path.join(_STARTUP, argv[1] + ".py"), *argv[2:]]
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0)
    with suppress(Exception):  # or every trial would draw the same numbers
        sys.modules["numpy"].random.seed()
    with suppress(Exception):
        sys.modules["torch"].default_generator.seed()
    main = types.ModuleType("__main__")
    main.__file__, sys.argv[:] = argv[0], argv
    sys.modules["__main__"] = main
    sys.path.insert(0, os.path.dirname(argv[0]))
    importlib.invalidate_caches()
    status = 1
    try:
        for failure in _import_errors:
            raise failure
        with open(argv[0], "rb") as file:
            code = compile(file.read(), argv[0], "exec")
        exec(code, vars(main))
        status = 0
    except SystemExit as leaving:
        status = leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
        if not isinstance(leaving.code, (int, type(None))):
            print(leaving.code, file=sys.stderr)
    except BaseException as error:
        trace = error.__traceback__ and error.__traceback__.tb_next
        vars(sys)["last_value"] = error.with_traceback(trace)
        sys.excepthook(type(error), error, trace)
    finally:
        with suppress(BaseException):
            vars(threading)["_shutdown"]()
            atexit._run_exitfuncs()
        os._exit(status)


def restore(scratch: str, logs: Dict[str, bytes], kept: List[str], links: List[str]) -> None:
    """To how it was after the imports."""
    for link in links:
        with suppress(OSError):
            os.unlink(link)
    for name in set(os.listdir(scratch)) - set(kept):
        shutil.rmtree(os.path.join(scratch, name), ignore_errors=True)
        with suppress(OSError):
            os.unlink(os.path.join(scratch, name))
    for path, data in logs.items():
        with open(path, "wb") as file:
            file.write(data)


def serve(job: Dict[str, Any], folder: str, modules: List[str]) -> NoReturn:
    # Where pipes do not cross a mount this fails, and the caller runs plain probes instead.
    os.close(os.open(os.path.join(folder, "replies"), os.O_WRONLY | os.O_NONBLOCK))
    requests = os.open(os.path.join(folder, "requests"), os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(requests, True)
    supervisor = runpy.run_path(os.path.join(sys.path.pop(0), "supervisor.py"))
    supervise = supervisor["supervise"]
    supervise.__globals__["subprocess"] = types.SimpleNamespace(
        **dict(vars(subprocess), Popen=Forked)
    )
    changes: Any = sys.modules["torchrepro_changes"]
    replies, server = os.path.join(folder, "replies"), os.getpid()
    imported: List[str] = []
    paused_at = set(changes.texts)

    def suits_the_trial() -> bool:
        changes.read()
        could_go_further = not imported and paused_at.isdisjoint(changes.texts)
        return set(changes.loaded).isdisjoint(changes.texts) and not could_go_further

    def fork_for_each_trial() -> None:
        """Returns only in a fork."""
        kept, logs = os.listdir(job["scratch"]), {}
        for path in filter(os.path.isfile, (os.path.join(job["scratch"], name) for name in kept)):
            with open(path, "rb") as file:
                logs[path] = file.read()
        # What was compiled by other code must not be found again.
        kept += [] if paused_at else _CACHES
        while os.read(requests, 1):
            if not suits_the_trial():
                send(replies, "")
                continue
            restore(job["scratch"], logs, kept, list(job["links"]))
            pid = posix.fork()
            if pid == 0:
                os.close(requests)
                signal.alarm(
                    int(job["timeout"]) + 1
                )  # no supervisor watches the rest of the imports
                return
            if posix.waitpid(pid, 0)[1]:
                break
        print(flush=True)
        posix._exit(0)

    changes.before_a_change.append(fork_for_each_trial)
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:
            absent = error.name if isinstance(error, ImportError) else None
            is_only_a_name = absent and (module + ".").startswith(absent + ".")
            if os.getpid() != server and not is_only_a_name:
                _import_errors.append(error)
                break
        imported.append(module)
    while changes.before_a_change:
        changes.before_a_change.pop()()
    signal.alarm(0)
    answer(supervise, job, replies)


def send(replies: str, reply: str) -> None:
    pipe = os.open(replies, os.O_WRONLY | os.O_NONBLOCK)
    os.set_blocking(pipe, True)
    with open(pipe, "w") as file:
        file.write(reply + "\n")


def answer(supervise: Any, job: Dict[str, Any], replies: str) -> NoReturn:
    try:
        send(replies, json.dumps(supervise(job)))
        posix._exit(0)
    finally:
        posix._exit(1)


def restart_as_the_script_would_start(job: Dict[str, Any]) -> NoReturn:
    """With its variables, and so with the watchers and the GPU layer."""
    env = dict(os.environ, **job["env"])
    for name in ("ENDING", "NOTES", "GPU_EVENTS", "WANTS"):
        env["TORCHREPRO_" + name] = os.path.join(job["scratch"], name.split("_")[-1].lower())
    env["TORCHREPRO_CHANGES"] = os.path.join(os.path.dirname(sys.argv[1]), "changes.json")
    os.execve(sys.executable, [sys.executable, *sys.argv], env)


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as job_file:
        description = json.load(job_file)
    if sys.flags.isolated:
        restart_as_the_script_would_start(description)
    serve(description, os.path.dirname(sys.argv[1]), sys.argv[2:])
