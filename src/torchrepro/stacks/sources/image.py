"""A container image, with its own Python and torch."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence.records import Data, StackInfo
from torchrepro.files import digest
from torchrepro.resources import INSIDE
from torchrepro.runners.protocol import Job, Runner, RunnerError
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.store import Store

# Many images put their environment on PATH only in an entry point, which probes do not run.
_PYTHONS = ("python", "python3", "/opt/conda/bin/python", "/opt/venv/bin/python")
_IS_RECENT = "import sys; sys.stdout.write('%d\\n' % (sys.version_info >= (3, 6)))"
_SECONDS = 120


class _Description(Data):
    version: str
    torch: str
    pins: tuple[str, ...]
    executable: str
    has_apex: bool
    compiler: str
    environment: dict[str, str]


@dataclass(frozen=True)
class ImageSource:
    reference: str

    @property
    def title(self) -> str:
        return self.reference

    def stack(self, store: Store, *, offline: bool) -> Stack:
        from torchrepro.runners import container, engine

        runner = container.DockerRunner(engine.connect(), self.reference, progress=store.progress)
        if offline:
            with engine.engine_errors("looking for an image"):
                runner.client.images.get(self.reference)  # so that it is not pulled
        kept = f"images/{digest(runner.image_id)}.json"
        found = store.remembered(kept, _Description, lambda: self._describe(runner, offline))
        info = StackInfo(
            origin="image", torch=found.torch, python=found.version, lock=runner.image_id
        )
        return Stack(
            info,
            found.executable,
            (),
            pins=found.pins,
            image=self.reference,
            environment=found.environment,
            has_apex=found.has_apex,
            compiler=found.compiler,
        )

    def _describe(self, runner: Runner, offline: bool) -> _Description:
        if offline:
            raise UnavailableError(f"{self.reference} has not been looked into yet.")
        script, problems = Path("/opt/stack/inside/describe_python.py"), []
        for python in _PYTHONS:
            try:
                is_recent = runner.run(Job([python, "-c", _IS_RECENT], {}), _SECONDS) == b"1\n"
            except RunnerError as error:
                if "exec" not in str(error):  # the engine's own trouble
                    raise
                continue
            except UnavailableError:
                continue
            job = Job([python, "-B", str(script), "image"], {script.parent: INSIDE})
            with suppress(UnavailableError, ValueError):
                return _Description.model_validate_json(runner.run(job, _SECONDS).splitlines()[-1])
            problems.append("has no torch" if is_recent else "has a Python older than 3.6")
        raise UsageError(
            f"The image {self.reference} {min(problems, key=len, default='has no Python')}. "
            "Use one in which `python -c 'import torch'` works, or choose a release with --torch."
        )
