"""The one value that says everything about one run."""

import datetime
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter

from torchrepro.evidence.records import (
    FORMAT,
    Container,
    Control,
    Cpu,
    GpuInfo,
    Limits,
    Observation,
    Record,
    RunnerName,
    Setup,
    StackInfo,
    Toolchain,
)
from torchrepro.files import digest, digest_of_fields, sha256_of
from torchrepro.probing.cpu import this_cpu
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.resources import INSIDE
from torchrepro.source.on_the_cpu import on_the_cpu
from torchrepro.source.value_checks import pins_its_draws
from torchrepro.stacks.spec import StackSpec
from torchrepro.verdicts.symptoms import watch


@cache
def inside_version() -> str:
    """What runs within a stack decides what a record can hold."""
    sources = (path for path in sorted(INSIDE.rglob("*")) if path.suffix in (".py", ".c", ".cpp"))
    return digest([*map(sha256_of, sources)])


@dataclass(frozen=True)
class Probe:
    """A new field is in the key unless it is marked `compare=False`."""

    __pydantic_config__ = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    reproducer: Reproducer
    stack: StackInfo
    gpu: GpuInfo
    runner: RunnerName
    limits: Limits
    # How to get `stack` and `gpu`, which say exactly what must come of it. These name local paths
    # and cards, and another machine may reach the same stack by other ones.
    recipe: StackSpec = field(compare=False)
    card_ids: tuple[str, ...] = field(default=(), compare=False)
    requirements: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    container: Container | None = None
    attempt: int = 0  # also the hash seed, so that repeats vary it
    traced: bool = False
    inside: str = field(default_factory=inside_version)
    toolchain: Toolchain | None = None
    cpu: Cpu = field(default_factory=this_cpu)
    control: Control | None = None
    witnessed: bool = True  # tracing takes time, so a run that is timed goes without
    respells_rank: bool = True  # unless the launcher's spelling of --local_rank is the very bug
    alone: bool = field(default=False, compare=False)  # its time counts, so nothing runs beside it
    is_shown: bool = field(default=False, compare=False)  # its output, as it comes
    keep_in: Path | None = field(default=None, compare=False)  # its files, in a folder by its key

    @property
    def digest(self) -> str:
        """The evidence key."""
        return self.setup.key

    @cached_property
    def setup(self) -> Setup:
        shown = self.reproducer.published_args
        return Setup(
            script=self.reproducer.info.model_copy(update={"args": shown}),
            stack=self.stack,
            runner=self.runner,
            gpu=self.gpu,
            attempt=self.attempt,
            traced=self.traced,
            contents=digest_of_fields(self),
            limits=self.limits,
            container=self.container,
            requirements=self.requirements,
            models=self.models,
            commits=tuple(each.commit for each in self.recipe.overlays if each.commit),
            environment=tuple(name for name in self.reproducer.env if name != watch.VARIABLE),
            toolchain=self.toolchain,
            cpu=self.cpu,
            control=self.control,
        )

    @property
    def script_to_run(self) -> Reproducer:
        """Its record still names the script as it was given."""
        script = self.reproducer
        env = {**script.env, **({} if self.witnessed else {"TORCHREPRO_UNTRACED": "1"})}
        env |= {} if self.respells_rank else {"TORCHREPRO_RANK_AS_IT_IS": "1"}
        if self.control == "other kernels":
            env |= {"TORCHREPRO_CONTROL": self.control, "ATEN_CPU_CAPABILITY": "default"}
            env |= {"TORCHREPRO_PINNED_DRAWS": "1"} if pins_its_draws(script.text) else {}
            env |= {"TORCHREPRO_GPU_VARY_TIMES": "control"}
        env |= {"TORCHREPRO_CONTROL": self.control} if self.control == "no hook" else {}
        moved = script.sources if self.control == "on the CPU" else ()
        files = {**script.files, **{name: on_the_cpu(script.files[name]) for name in moved}}
        return replace(script, env=env, files=files)

    def record_of(self, observation: Observation) -> Record:
        now = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
        inferred = dict(self.reproducer.inferred)
        return Record(
            format=FORMAT, date=now, setup=self.setup, observation=observation, inferred=inferred
        )

    def to_json(self) -> bytes:
        return TypeAdapter(Probe).dump_json(self)

    @staticmethod
    def from_json(data: bytes) -> "Probe":
        return TypeAdapter(Probe).validate_json(data)
