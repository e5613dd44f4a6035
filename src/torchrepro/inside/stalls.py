"""Telling a script that stands still from one that is importing, compiling or kept waiting.

The supervisor loads this when a run is given a patience. Each Python of the probe answers a signal
by appending its threads' stacks to one file.
"""

import os
import re
import runpy
import signal
import time
from contextlib import suppress
from typing import Any, Callable, Dict

_core_waits = runpy.run_path(os.path.join(os.path.dirname(__file__), "core_waits.py"))
_read, descendants = _core_waits["read"], _core_waits["descendants"]

STACK_SIGNAL = signal.SIGRTMIN + 7  # as in startup/torchrepro_meter.py
_LOOKS = 3  # within the patience. All of them must find the script at its own work.
_LEAST_SHARE = 0.2  # of the wall clock that counts, so that a swamped machine still gives a verdict
_MOST_BYTES = 16 * 1024  # of one process's stacks
_EXCUSES = {
    "importing": r"<frozen importlib",
    "compiling": r"torch/_dynamo/(convert_frame|symbolic_convert|output_graph|variables/)"
    r"|torch/_inductor/(compile_fx|codecache|async_compile|graph|scheduler|codegen/)"
    r"|cpp_extension\.py|triton/compiler|^\S*\b(cc1|cc1plus|ninja|nvcc|ptxas)( |$)",
    "computing its GPUs' kernels on the CPU": r"/torchrepro_compute/",
    "downloading": r"torch/hub\.py|/urllib3?/|huggingface_hub/|^\S*\b(curl|wget)( |$)",
}


def _waits() -> Dict[str, float]:
    return {thread: times[1] for thread, times in _core_waits["thread_times"]().items()}


class StallWatch:
    def __init__(
        self, patience: float, stacks: str, work: str, command_of: Callable[[int], str]
    ) -> None:
        self._patience, self._stacks, self._command_of = patience, stacks, command_of
        # Frames beyond the script's own, or beyond a fork, are not what a thread is doing now.
        self._boundary = re.compile(r'File "({}/|[^/<])|/popen_fork\.py'.format(re.escape(work)))
        self._ticked = time.monotonic()
        self._waited: Dict[str, float] = {}
        self._seconds, self._looks = 0.0, 0
        self.found: Dict[str, Any] = {}

    def has_stalled(self) -> bool:
        """To be called often."""
        passed = time.monotonic() - self._ticked
        if passed < min(1.0, self._patience / 10):
            return False
        before, self._waited, self._ticked = self._waited, _waits(), time.monotonic()
        waits = [self._waited[each] - before.get(each, 0) for each in self._waited]
        self._seconds += max(passed - max(waits, default=0), passed * _LEAST_SHARE)
        if self._seconds >= self._patience * (self._looks + 1) / _LOOKS:
            self.found = self._look()
            self._looks += 1
            if self.found["excuse"]:
                self._seconds, self._looks = 0, 0
        return self._looks == _LOOKS

    def take_last_look(self) -> None:
        """As the script is about to be ended, for this reason or at the time limit."""
        stalled = self._looks == _LOOKS
        self.found = dict(self.found, stood_for=self._patience) if stalled else self._look()

    def _look(self) -> Dict[str, Any]:
        processes = [
            {"command": self._command_of(pid), "stacks": self._stacks_of(pid)}
            for pid in descendants()
        ]
        doing = [each["command"] for each in processes]
        for process in processes:
            doing += [self._boundary.split(thread)[0] for thread in process["stacks"].split("\n\n")]
        excuses = (
            name for name in _EXCUSES if any(re.search(_EXCUSES[name], text) for text in doing)
        )
        return {"processes": processes, "excuse": next(excuses, "")}

    def _stacks_of(self, pid: int) -> str:
        caught = re.search(r"SigCgt:\s*(\w+)", _read("/proc/{}/status".format(pid)))
        if not caught or not int(caught.group(1), 16) >> (STACK_SIGNAL - 1) & 1:
            return ""  # no Python of ours, and the signal would end it
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with suppress(OSError), open(os.open(self._stacks, flags), "rb", buffering=0) as file:
            file.seek(0, os.SEEK_END)
            os.kill(pid, STACK_SIGNAL)
            dump = b""
            for _ in range(20):
                time.sleep(0.1)
                more = file.read(_MOST_BYTES) or b""
                if dump and not more:
                    break
                dump += more
            return dump[:_MOST_BYTES].decode("utf-8", "replace")
        return ""
