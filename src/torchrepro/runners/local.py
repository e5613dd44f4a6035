"""Runs on this machine, as the caller. It is no sandbox."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence.records import RunnerName
from torchrepro.gpus.cards import visibility
from torchrepro.runners.protocol import Job
from torchrepro.text import one_line

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_AUTHORITIES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_NETWORK_VARIABLES = (*_PROXIES, *map(str.lower, _PROXIES), *_AUTHORITIES)


class LocalRunner:
    name: RunnerName = "local"

    def place(self, host: Path, role: str) -> Path:
        return host

    def scratch(self, host: Path) -> Path:
        host.mkdir()
        return host

    def run(self, job: Job, timeout: float) -> bytes:
        with (
            _passing_on(job.on_stderr) as errors,
            subprocess.Popen(
                job.command,
                env=_environment(job),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            ) as process,
        ):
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
            said = one_line((stderr or b"").decode(errors="replace")[-300:])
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


@contextmanager
def _passing_on(receive: Callable[[bytes], None] | None) -> Iterator[int]:
    """A pipe whose contents go to `receive` as they come."""
    if receive is None:
        yield subprocess.PIPE
        return
    reading, writing = os.pipe()

    def pass_on() -> None:
        with os.fdopen(reading, "rb") as pipe:
            for line in pipe:
                receive(line)

    with ThreadPoolExecutor(1) as thread:
        passing = thread.submit(pass_on)
        try:
            yield writing
        finally:
            os.close(writing)
    passing.result()


def refuse_image(image: str | None) -> None:
    if image is not None:
        raise UsageError(f"The image {image} can run only in a container. Use --runner docker.")


def _environment(job: Job) -> dict[str, str]:
    """Only the way to the network is inherited: more could change an outcome but not its key."""
    refuse_image(job.image)
    env = {name: os.environ[name] for name in _NETWORK_VARIABLES if name in os.environ}
    # Old torch libraries ask for an executable stack, which glibc 2.41 refuses by default.
    env["GLIBC_TUNABLES"] = "glibc.rtld.execstack=2"
    if job.cards:
        env |= visibility(job.cards)
    return env | dict(job.env)
