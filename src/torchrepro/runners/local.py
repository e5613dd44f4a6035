"""Runs on this machine, as the caller. It is no sandbox."""

import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import RunnerName
from torchrepro.runners.protocol import Job
from torchrepro.text import one_line


class LocalRunner:
    name: RunnerName = "local"

    def place(self, host: Path, role: str) -> Path:
        return host

    def scratch(self, host: Path) -> Path:
        host.mkdir()
        return host

    def run(self, job: Job, timeout: float) -> bytes:
        with subprocess.Popen(
            job.command,
            env=_environment(job),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                raise UnavailableError("The probe stopped answering. Run it again.") from None
            finally:
                # An interrupt, not a kill: the supervisor must end the script's children first.
                process.send_signal(signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(10)
                process.kill()
        if process.returncode:
            said = one_line(stderr.decode(errors="replace")[-300:])
            raise UnavailableError(
                f"The probe ended without a result (status {process.returncode}): {said} "
                "Run it again, or try `torchrepro doctor`."
            )
        return stdout

    def interact(self, job: Job) -> int:
        previous = signal.signal(signal.SIGINT, lambda number, frame: None)
        try:
            return subprocess.run(job.command, env=_environment(job), check=False).returncode
        finally:
            signal.signal(signal.SIGINT, previous)


def _environment(job: Job) -> dict[str, str]:
    """Nothing is inherited: it could change an outcome without changing the evidence's key."""
    # Old torch libraries ask for an executable stack, which glibc 2.41 refuses by default.
    env = {"GLIBC_TUNABLES": "glibc.rtld.execstack=2"}
    if job.cards:
        env["CUDA_VISIBLE_DEVICES"] = ",".join(job.cards)
    return env | dict(job.env)
