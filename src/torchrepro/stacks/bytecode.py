"""Probes cannot write the store, so each would compile torch anew: it is compiled once, here."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from torchrepro.errors import UnavailableError
from torchrepro.processes import run_helper, runs_natively
from torchrepro.runners.choice import docker_runner
from torchrepro.runners.protocol import Job
from torchrepro.stacks.concurrent_steps import Tick, side_by_side
from torchrepro.stacks.store import Layer, Store

_SECONDS = 600  # in a container, which may emulate the processor
# `import torch` loads little of these, which hold two thirds of the source.
_LEFT_FOR_LATER = (
    *("_dynamo", "_export", "_functorch", "_inductor", "_numpy", "_vendor", "ao/ns", "ao/pruning"),
    *("ao/quantization/pt2e", "distributed", "onnx", "sparse", "testing", "utils/benchmark"),
    *("utils/hipify", "utils/tensorboard"),
)
_SELDOM_IMPORTED = ("sparse/_triton_ops_meta.py", "testing/_internal", "utils/benchmark")


@dataclass(frozen=True)
class Bytecode:
    """A search runs most releases once, so a new layer gets only what `import torch` needs."""

    python: Layer
    store: Store

    def get_ready(self, on_tick: Tick) -> None:
        with self.store.use(self.python, on_tick):
            pass

    def of_dependencies(self, site: Path, on_tick: Tick) -> None:
        self._by_importing(("numpy", "triton"), site, on_tick)

    def of_torch(self, site: Path, on_tick: Tick) -> None:
        self._of_torch_but(_LEFT_FOR_LATER, site, on_tick)

    def of_the_rest(self, site: Path, on_tick: Tick) -> None:
        of_torch = partial(self._of_torch_but, _SELDOM_IMPORTED, site)
        side_by_side(of_torch, partial(self._by_importing, ("sympy",), site), on_tick)

    def _by_importing(self, packages: Sequence[str], site: Path, on_tick: Tick) -> None:
        """torch uses few of their files. Only for locked wheels, as it runs them uncontained."""
        # One that was linked from another layer came with its bytecode.
        new = [
            e for e in packages if (site / e).is_dir() and not (site / e / "__pycache__").exists()
        ]
        code = f"import sys; del sys.path[0]; import {', '.join([*new, 'typing_extensions'])}"
        self._run(["-c", code], site, on_tick)

    def _of_torch_but(self, left_out: Sequence[str], site: Path, on_tick: Tick) -> None:
        """In two halves at once, which is quicker than importing it."""
        prefixes = tuple(f"{site}/torch/{name}" for name in left_out)
        sources = map(str, (site / "torch").rglob("*.py"))
        files = [each for each in sources if not each.startswith(prefixes)]
        with self.store.scratch() as scratch:
            halves = []
            for start in (0, 1):
                listing = scratch / f"half-{start}"
                listing.write_text("\n".join(files[start::2]))
                arguments = ["-I", "-m", "compileall", "-qq", "-i", str(listing)]
                halves.append(partial(self._run, arguments, site))
            side_by_side(halves[0], halves[1], on_tick)

    def _run(self, arguments: list[str], site: Path, on_tick: Tick) -> None:
        """A failure is left for the probe to meet."""
        with self.store.use(self.python, on_tick) as prefix:
            command = [str(prefix / "bin/python"), "-s", *arguments]
            env = {"PYTHONPATH": str(site), "PATH": os.defpath}
            if runs_natively():
                run_helper(command, env=env, on_tick=on_tick)
                return
            mounts = {each: each for each in (self.store.root, site)}
            with suppress(UnavailableError):  # as when it prints nothing
                docker_runner(self.store).run(Job(command, mounts, env, writable=site), _SECONDS)
