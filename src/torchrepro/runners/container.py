"""Runs in a locked-down container, with the stack mounted read-only."""

import os
import shutil
import subprocess
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from docker.errors import APIError
from docker.types import LogConfig, Mount, Ulimit
from docker.utils import version_gte
from docker.utils.socket import STDOUT, frames_iter

import docker
from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import RunnerName
from torchrepro.progress import Progress
from torchrepro.resources import INSIDE
from torchrepro.runners import card_requests
from torchrepro.runners.base_image import BASE_IMAGE
from torchrepro.runners.engine import ENGINE_FAILURES, PLATFORM, engine_errors
from torchrepro.runners.images import find_image
from torchrepro.runners.protocol import REPLY_LIMIT, Job, RunnerError
from torchrepro.runners.shared_folders import as_the_engine_sees
from torchrepro.text import one_line
from torchrepro.units import parse_size

LABEL = "torchrepro.probe"
_DEFAULT_MEMORY = "8GiB"
_PROCESS_LIMIT = 2048  # threads count too
_NEVER_STARTED_AFTER = 600  # seconds


class DockerRunner:
    name: RunnerName = "docker"

    def __init__(
        self,
        client: docker.DockerClient,
        image: str,
        image_id: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.client = client
        self.image = image
        self._image_ids = {image: image_id} if image_id else {}
        self._progress = progress or Progress()
        memory = os.environ.get("TORCHREPRO_MEMORY") or _DEFAULT_MEMORY
        self.memory = parse_size(memory, "TORCHREPRO_MEMORY")
        card_requests.forced_method()  # a wrong value is refused before any download
        self._remove_never_started()

    @property
    def image_id(self) -> str:
        return self.id_of(self.image)

    def id_of(self, image: str) -> str:
        """Pulls it if need be. Jobs run by this id, even if the tag moves meanwhile."""
        if image not in self._image_ids:
            self._image_ids[image] = find_image(self.client, image, self._progress)
        return self._image_ids[image]

    def card_method(self, cards: Sequence[str]) -> str:
        """How the engine will be asked for them: cdi, runtime or request; empty for no cards."""
        if not cards:
            return ""
        method = card_requests.chosen_method(self._info, cards)
        return next(name for name, each in card_requests.METHODS.items() if each == method)

    @property
    def enforces_limits(self) -> bool:
        info = self._info
        has_no_cgroups = card_requests.is_rootless(info) and (
            info.get("CgroupDriver") == "none" or info.get("CgroupVersion") == "1"
        )
        return not has_no_cgroups and False not in (info.get("MemoryLimit"), info.get("PidsLimit"))

    @property
    def capacity(self) -> tuple[int, int]:
        return int(self._info["NCPU"]), int(self._info["MemTotal"])

    @cached_property
    def _info(self) -> dict[str, Any]:
        with engine_errors("describing itself"):
            return dict(self.client.info())

    def place(self, host: Path, role: str) -> Path:
        return Path("/opt/stack", role)

    def scratch(self, host: Path) -> Path:
        return Path("/tmp")

    def run(self, job: Job, timeout: float) -> bytes:
        api = self.client.api
        # A user's image must be free to remove as soon as we return.
        leaves_early = job.ends_after_one_line and (job.image or self.image) == BASE_IMAGE
        leaves_early &= job.on_stderr is None  # the engine keeps no order between the streams
        with engine_errors("running the probe"), ExitStack() as removal:
            name = self._container(job, removal)
            stream = api.attach_socket(name, {"stdout": 1, "stderr": 1, "stream": 1})
            watchdog = threading.Timer(timeout, self._remove, [name])
            watchdog.daemon = True
            try:
                self._start(name)
                watchdog.start()
                stdout, stderr = _read_streams(stream, leaves_early, job.on_stderr)
            finally:
                watchdog.cancel()
                getattr(stream, "_response", stream).close()
            if not stdout.endswith(b"\n"):
                api.ping()
                if b"operation not permitted" in stderr and "/snap/" in self._info["DockerRootDir"]:
                    raise RunnerError(
                        "Docker from Ubuntu's snap starts no container that gives up new "
                        "privileges. Replace it with the docker.io package or Docker's own."
                    )
                raise UnavailableError(
                    "The container ended without a result. "
                    f"{one_line(stderr.decode(errors='replace')[-300:])} If the script needs "
                    "more memory, raise TORCHREPRO_MEMORY; otherwise try `torchrepro doctor`."
                )
            if leaves_early:
                removal.pop_all()  # it is ending, and then removes itself
        return stdout

    def interact(self, job: Job) -> int:
        # The SDK cannot drive a terminal, so the docker command attaches to our container.
        if not shutil.which("docker"):
            raise UnavailableError("A shell needs the `docker` command. Install it.")
        with engine_errors("opening the shell"), ExitStack() as removal:
            name = self._container(job, removal, stdin_open=True, tty=os.isatty(0))
            return subprocess.run(["docker", "start", "-ai", name], check=False).returncode

    def _container(self, job: Job, removal: ExitStack, **terminal: bool) -> str:
        name = f"torchrepro-{uuid.uuid4().hex[:12]}"
        settings: dict[str, Any] = self._settings(job) | terminal
        # NVIDIA's images ask for every card, and get them where its runtime is the default.
        environment = {"NVIDIA_VISIBLE_DEVICES": "void"}
        if job.cards:
            settings |= card_requests.for_engine(self._info, job.cards)
            environment |= settings["environment"]
        settings["environment"] = environment | dict(job.env)
        image = self.image if job.image is None else job.image
        if self._has_volumes(image):
            # The engine would make them writable folders on the host's disk. Those of another
            # container, which never starts, can be had read-only and keep the image's files.
            removal.callback(self._remove, holder := f"{name}-volumes")
            self._create(
                image, holder, {"entrypoint": ["true"], "labels": [LABEL], "network_mode": "none"}
            )
            settings["volumes_from"] = [f"{holder}:ro"]
        removal.callback(self._remove, name)
        self._create(image, name, settings)
        return name

    def _has_volumes(self, image: str) -> bool:
        config = {} if image == BASE_IMAGE else self.client.images.get(self.id_of(image)).attrs
        return bool((config.get("Config") or {}).get("Volumes"))

    def _create(self, image: str, name: str, settings: dict[str, Any]) -> None:
        # Before Docker 20.10 a container took its image's platform unasked.
        platform = PLATFORM if version_gte(self.client.api.api_version, "1.41") else None
        try:
            self.client.containers.create(
                self.id_of(image), name=name, platform=platform, **settings
            )
        except APIError as error:
            if "platform" in str(error.explanation):
                raise RunnerError(
                    f"The image {image} is not for {PLATFORM}. Use one that is, or run "
                    f"`docker pull --platform {PLATFORM} {image}`."
                ) from None
            if advice := card_requests.explain_refusal(str(error.explanation)):
                raise UnavailableError(advice) from None
            raise

    def _settings(self, job: Job) -> dict[str, Any]:
        return {
            "entrypoint": list(job.command),
            "command": [],
            "use_config_proxy": False,  # proxy settings may hold credentials
            "hostname": "localhost",
            "labels": [LABEL],
            "user": f"{os.getuid()}:{os.getgid()}" if not self._is_rootless() else "0:0",
            "network_mode": "none",
            "network_disabled": True,  # halves the start; /etc/hosts is then ours to bring
            "cap_drop": ["ALL"],
            # SELinux would deny the mounts, and the other cure relabels the user's own files.
            "security_opt": ["no-new-privileges", "label=disable"],
            "read_only": True,
            "mounts": [
                Mount(str(inside), str(as_the_engine_sees(host)), "bind", host != job.writable)
                for inside, host in {**job.mounts, Path("/etc/hosts"): INSIDE / "hosts"}.items()
            ],
            "tmpfs": {"/tmp": f"exec,mode=1777,size={self.memory // 2}"},
            "shm_size": self.memory // 2,
            "mem_limit": self.memory,
            "memswap_limit": self.memory,
            "pids_limit": _PROCESS_LIMIT,
            "ulimits": [Ulimit(name="core", soft=0, hard=0)],
            "log_config": LogConfig(type="none"),
            "auto_remove": True,  # for when we are killed before we can remove it
        }

    def _is_rootless(self) -> bool:
        """A rootless engine's root is the caller, and no other user could read the mounts."""
        return os.getuid() != 0 and card_requests.is_rootless(self._info)

    def _start(self, name: str) -> None:
        try:
            self.client.api.start(name)
        except APIError as error:
            if advice := card_requests.explain_refusal(str(error.explanation)):
                raise UnavailableError(advice) from None
            raise

    def _remove(self, name: str) -> None:
        with suppress(*ENGINE_FAILURES):  # auto-removal may have got there first
            self.client.api.remove_container(name, v=True, force=True)

    def _remove_never_started(self) -> None:
        """A kill -9 between create and start leaves a container that nothing else would remove."""
        with suppress(*ENGINE_FAILURES):
            filters = {"label": LABEL, "status": "created"}
            for container in self.client.api.containers(all=True, filters=filters):
                if time.time() - container["Created"] > _NEVER_STARTED_AFTER:
                    self._remove(container["Id"])


def _read_streams(
    stream: Any, only_one_line: bool, on_stderr: Callable[[bytes], None] | None
) -> tuple[bytes, bytes]:
    stdout, stderr = bytearray(), bytearray()
    for kind, data in frames_iter(stream, tty=False):  # type: ignore[no-untyped-call]
        if kind != STDOUT and on_stderr:
            on_stderr(data)
        else:
            (stdout if kind == STDOUT else stderr).extend(data)
        if len(stdout) + len(stderr) > REPLY_LIMIT:
            return b"", b""
        if only_one_line and stdout.endswith(b"\n"):
            break
    return bytes(stdout), bytes(stderr)
