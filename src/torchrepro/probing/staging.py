"""Laying out a stack, its GPUs and a script as a job for a runner."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import Toolchain
from torchrepro.files import locked
from torchrepro.gpus.modes import CARD_MODES, GpuPlan, GpuRequest, cardless_plan, layer_folder
from torchrepro.probing import compilers, compute_shim
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.resources import INSIDE
from torchrepro.runners.protocol import ContainerRunner, Job, Runner
from torchrepro.stacks.lean.needs import names_a_library
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.stack import HOST, InstalledStack, installed
from torchrepro.stacks.store import Store
from torchrepro.stacks.toolchain import PROGRAMS, RUNTIME, toolchain_layer
from torchrepro.stacks.wheels import SITE_PACKAGES

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


class Stage:
    """Collects the mounts and the environment that a probe and a shell both need."""

    def __init__(
        self, runner: Runner, stack: Stack, installed: InstalledStack, gpus: GpuPlan, folder: Path
    ) -> None:
        self.runner, self.gpus, self.folder = runner, gpus, folder
        self.image = stack.image
        self._has_compiler = False
        self.mounts: dict[Path, Path] = {}
        self.scratch = runner.scratch(folder / "scratch")
        prefix = installed.python_prefix
        self.python = (
            self.mount(prefix, "python") / "bin/python" if prefix else installed.executable
        )
        self.inside = self.mount(INSIDE, "inside")

        sites = [
            (site, self.mount(site, f"{number}/{SITE_PACKAGES}"))
            for number, site in enumerate(installed.sites)
        ]
        for number, overlay in enumerate(stack.overlays):
            role = f"overlay-{number}/{SITE_PACKAGES}"
            (folder / role).mkdir(parents=True)
            overlay.lay_out(folder / role, sites)
            sites.insert(0, (folder / role, self.mount(folder / role, role)))
        self.site_folders = [host for host, _ in sites]

        self.env = {
            "PATH": f"{self.python.parent}:{_SYSTEM_PATH}",
            "PYTHONPATH": ":".join(str(path) for _, path in sites),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
            "PYTHONHASHSEED": "0",
            "LANG": "C.UTF-8",
            "HOME": str(self.scratch),
            "TMPDIR": str(self.scratch),
            "USER": "probe",  # the caller's uid has no name in a container, and torch asks for one
        }
        self._links = self._link_models(stack, installed)
        self.env |= compilers.compile_settings(self.scratch, in_an_image=bool(stack.image))
        if stack.lacks:
            # Every stack has numpy, and a control only changes its version.
            has_packages = any(not pin.startswith("numpy==") for pin in stack.info.extras)
            unfetched = {"lacks": sorted(stack.lacks), "has_packages": has_packages}
            self.env["TORCHREPRO_UNFETCHED"] = json.dumps(unfetched)
        if prefix:
            self.env["PYTHONNOUSERSITE"] = "1"
        layer = self.mount(layer_folder() / gpus.info.mode, "gpu") if gpus.needs_layer else Path()
        self.env |= gpus.environment(layer)
        if gpus.info.computes:
            self._search_first("PYTHONPATH", self.inside / "startup")
        if stack.image:
            self.env["PATH"] = str(self.python.parent)
        for name, path in _inherited(stack, runner).items():
            self.env[name] = _joined(self.env.get(name), path)

    def add_compiler(self, layer: Path | None) -> None:
        """Ours, from its layer; with none, the one that the image or the machine has."""
        self._has_compiler = True
        if layer:
            inside = self.mount(layer, "toolchain")
            self._search_first("PATH", inside / PROGRAMS)
            self._search_first("LD_LIBRARY_PATH", inside / RUNTIME)
            self.env |= {"CC": "gcc", "CXX": "g++"}
        if self.gpus.info.count:
            inside = self.mount(self.folder / "driver", "driver")
            compilers.offer_driver(self.folder / "driver", inside)
            self.env["TRITON_LIBCUDA_PATH"] = str(inside)
            self._search_first("LIBRARY_PATH", inside)
            self._search_first("PATH", inside)

    def add_shim(self, layer: Path) -> None:
        self.env["PYTHONPATH"] += f":{self.mount(layer, 'shim')}"

    def _link_models(self, stack: Stack, installed: InstalledStack) -> dict[str, str]:
        """Into the hub client's usual cache, which it is told not to refresh."""
        links = {}
        for (_, model), folder in zip(stack.models, installed.models, strict=True):
            inside = self.mount(folder, model.folder) / model.folder
            links[f"{self.scratch}/.cache/huggingface/hub/{model.folder}"] = str(inside)
            if stack.has_old_transformers:  # which takes a folder of the model's name instead
                links[f"{self.scratch}/work/{model.name}"] = f"{inside}/snapshots/{model.commit}"
            self.env |= {"HF_HUB_OFFLINE": "1", "HF_HOME": f"{self.scratch}/.cache/huggingface"}
        return links

    def _search_first(self, variable: str, folder: Path) -> None:
        self.env[variable] = _joined(str(folder), self.env.get(variable))

    def mount(self, host: Path, role: str) -> Path:
        inside = self.runner.place(host, role)
        self.mounts[inside] = host
        return inside

    def job(self, command: Sequence[str | Path], env: Mapping[str, str]) -> Job:
        return Job(
            [str(part) for part in command], self.mounts, env, self.gpus.card_ids, self.image
        )

    @contextmanager
    def probe(
        self,
        script: Reproducer,
        timeout: float,
        *,
        traced: bool,
        seed: int = 0,
        sends_output: bool = False,
        sends_files: bool = False,
    ) -> Iterator[Job]:
        """The script lives only as long as this block, or this process."""
        host = self.folder / "job"
        script.copy_to(host / "script")
        inside = self.mount(host, "job")
        self.mounts |= {mount.path: mount.path for mount in script.mounts}
        links = self._links | {
            os.path.normpath(self.scratch / "work" / alias.replace("~/", "../", 1)): str(mount.path)
            for mount in script.mounts
            for alias in mount.aliases
        }
        own_folders = [str(self.scratch / "work" / each) for each in script.import_paths]
        own = {
            "PYTHONPATH": _joined(
                str(self.inside / "startup"), *own_folders, self.env["PYTHONPATH"]
            ),
            "PYTHONHASHSEED": str(seed),
        }
        if self.gpus.info.computes:
            own["TORCHREPRO_COMPUTE_SECONDS"] = str(timeout / 2)
            if isinstance(self.runner, ContainerRunner):
                own["TORCHREPRO_COMPUTE_MEMORY"] = str(self.runner.memory)
        if self.runner.name == "local" and not self._has_compiler:
            compilers.hide_compilers(host / "programs")
            own["PATH"] = _joined(str(inside / "programs"), self.env["PATH"])
        description = {
            "files": str(inside / "script"),
            "launcher": script.launcher,
            "script": script.name,
            "targets": script.targets,
            "args": script.args,
            "sends_output": sends_output,
            "sends_files": sends_files,
            "scratch": str(self.scratch),
            "links": {link: target for link, target in links.items() if link != target},
            "env": self.env | own | dict(script.env),
            "timeout": timeout,
            "traced": traced,
            "lock": str(inside / "lock"),
        }
        (host / "job.json").write_text(json.dumps(description), encoding="utf-8")
        supervisor = self.inside / "supervisor.py"
        with locked(host / "lock"):
            try:
                command: list[str | Path] = [self.python, "-ISB", supervisor, inside / "job.json"]
                yield replace(self.job(command, {"LANG": "C.UTF-8"}), ends_after_one_line=True)
            finally:
                (host / "lock").write_bytes(b"gone")  # for a supervisor that has yet to look

    def own_paths(self) -> dict[str, str]:
        """Paths that differ from run to run, and what to write in their place."""
        return {
            str(self.python): "python",
            f"{self.scratch}/work/": "",
            f"{self.scratch}/": "/tmp/",
        }


def needs_full_stack(stack: Stack, gpus: GpuPlan, script: Reproducer | None = None) -> bool:
    """A real card runs NVIDIA's libraries, and a script that names one may open it by itself.

    They also count against a limit on the address space.
    """
    if not stack.info.lean:
        return False
    texts = [*script.sources.values()] if script else []
    sets_a_limit = any("RLIMIT_AS" in each for each in texts)
    return gpus.info.mode in CARD_MODES or sets_a_limit or names_a_library(texts)


@contextmanager
def staged(
    runner: Runner,
    stack: Stack,
    gpus: GpuPlan,
    store: Store,
    toolchain: Toolchain | None = None,
    on_tick: Callable[[], None] = lambda: None,
) -> Iterator[Stage]:
    with (
        installed(stack, store, on_tick) as folders,
        store.scratch() as scratch,
        ExitStack() as held,
    ):
        stage = Stage(runner, stack, folders, gpus, scratch)
        if toolchain and toolchain.lock:
            if (layer := toolchain_layer()).name != toolchain.lock:
                raise UnavailableError("The probe was planned by another version of torchrepro.")
            stage.add_compiler(held.enter_context(store.use(layer)))
        elif toolchain:
            stage.add_compiler(None)
        if compute_shim.needs_shim(stack.info, gpus.info):
            shim = compute_shim.shim_layer(stack.info, lambda: _build_shim(runner, stack, store))
            try:
                stage.add_shim(held.enter_context(store.use(shim)))
            except UnavailableError as error:  # the script may need no values
                store.progress.note(f"Values cannot be computed without {shim.title}. {error}")
        yield stage


def _build_shim(runner: Runner, stack: Stack, store: Store) -> bytes:
    no_gpus = cardless_plan(GpuRequest())
    with staged(runner, stack, no_gpus, store, compilers.usual_toolchain(stack)) as stage:
        job = stage.job([stage.python, stage.inside / compute_shim.BUILDER], stage.env)
        return runner.run(job, compute_shim.BUILD_SECONDS)


def _inherited(stack: Stack, runner: Runner) -> Mapping[str, str | None]:
    """Search paths through which the host or an image may find torch and its libraries."""
    if stack.image:
        return stack.environment
    names = ["LD_LIBRARY_PATH"] if runner.name == "local" else []
    if stack.info.origin != HOST:
        return {name: os.environ.get(name) for name in names}
    paths = {name: os.environ.get(name) for name in [*names, "PYTHONPATH"]}
    return paths | {"PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", f"{Path.home()}/.local")}


def _joined(*entries: str | None) -> str:
    return ":".join(filter(None, entries))
