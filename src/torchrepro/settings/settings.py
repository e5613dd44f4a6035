"""Everything that can be set, and the one merge of all that set it."""

import datetime
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from torchrepro.evidence.records import AddressOrder, GpuMode, RunnerName
from torchrepro.stacks.checkouts import Checkout
from torchrepro.stacks.extras import requirement_name
from torchrepro.stacks.models import Model
from torchrepro.stacks.overlays import Overlay
from torchrepro.stacks.spec import StackSpec
from torchrepro.verdicts.symptoms import SymptomName

Origin = Literal["inferred", "issue", "lab", "listed", "flags", "experiment"]
# A later origin wins. "listed" is a requirements file, or a notebook's installs. What an experiment
# sets for itself is the very thing that it tests, so no flag undoes that.
PRECEDENCE: tuple[Origin, ...] = ("inferred", "issue", "lab", "listed", "flags", "experiment")
USERS_OWN: tuple[Origin, ...] = ("listed", "flags")


def _adding_up(name_of: Callable[[Any], object] = lambda item: item) -> Any:
    """A field to which every origin adds. An item replaces a weaker origin's of the same name."""
    return field(default=(), metadata={"name_of": name_of})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A field is None where nothing sets it. Most are named after their option."""

    # The script.
    module: str | None = None
    args: tuple[str, ...] | None = None
    env: tuple[str, ...] = _adding_up(lambda setting: setting.partition("=")[0])
    include: tuple[Path, ...] = _adding_up()
    mount: tuple[Path, ...] = _adding_up()
    nproc_per_node: int | None = None
    provided: tuple[str, ...] = _adding_up()  # modules that a checkout or an axis supplies
    no_infer: tuple[str, ...] = _adding_up()  # what is not taken from the script

    # A bug report.
    script: Path | None = None  # to run in place of its code
    date: datetime.date | None = None

    # The stack.
    stack: StackSpec | None = None  # which torch: by --torch, --stack, --wheel or --image
    apex: str | None = None
    packages: tuple[str, ...] = _adding_up(requirement_name)
    requirements: tuple[Path, ...] = _adding_up()
    python: str | None = None
    models: tuple[Model, ...] = _adding_up(lambda model: model.name)
    overlays: tuple[Overlay, ...] = _adding_up()
    full_stack: bool | None = None
    max_download: int | None = None
    named_packages: tuple[str, ...] | None = None  # those that were not inferred, nor a report's
    guessed_packages: tuple[str, ...] | None = None  # a run may go on without these
    weight_variants: tuple[str, ...] | None = None

    # The GPUs.
    gpus: int | None = None
    gpu: GpuMode | None = None
    cards: str | None = None
    gpu_memory: int | None = None
    capability: str | None = None
    no_compute: bool | None = None
    address_order: AddressOrder | None = None
    needs_card: bool | None = None

    # The bug. In a search, `good` and `bad` name points of its axis.
    match: tuple[str, ...] | None = None
    ignore_values: bool | None = None
    good: str | None = None
    bad: str | None = None
    symptom: SymptomName | None = None
    tolerance: float | None = None
    hangs_after: float | None = None
    repeat: int | None = None

    # The axis of a search, or of a lab's timelines.
    searching: bool | None = None
    timeline: bool | None = None
    first: str | None = None
    last: str | None = None
    moving: tuple[Checkout, ...] = _adding_up()  # the checkouts that were given with no commit
    package: str | None = None
    images: tuple[str, ...] | None = None
    wheels: str | None = None
    nightly: bool | None = None
    all: bool | None = None
    releases: tuple[str, ...] | None = None  # a matrix's, where they are listed

    # What a command does beyond that.
    variant: str | None = None
    only: tuple[str, ...] | None = None
    allow_missing: bool | None = None
    explain: bool | None = None
    budget: int | None = None
    history: str | None = None  # as it was typed
    minutes: float | None = None
    junit: Path | None = None
    keep: Path | None = None
    verbose: bool | None = None

    # Where the work is done, and where it goes.
    runner: RunnerName | None = None
    timeout: float | None = None
    jobs: int | None = None
    cluster: str | None = None
    fresh: bool | None = None
    out: Path | None = None

    cautions: tuple[str, ...] = _adding_up()  # whatever was not taken as it stands
    origins: Mapping[str, Origin] = field(default_factory=dict)  # by field; `merge` fills it in

    def is_set_by_user(self, name: str) -> bool:
        """Whether a flag set the field, or a file of requirements that the caller brought."""
        return self.origins.get(name) in USERS_OWN

    def as_written(self, name: str) -> str:
        """For a message about a field: its flag, or its key if a lab set it."""
        return f"--{name}" if self.is_set_by_user(name) else f"`{name}`"

    @property
    def other_axes(self) -> int:
        """How many things other than torch's releases were given to search along."""
        return len(self.moving) + sum(
            map(bool, [self.package, self.images, self.wheels, self.nightly])
        )

    @property
    def torch_moves(self) -> bool:
        return bool(self.searching or self.timeline or self.releases) and not (
            self.package or self.moving
        )


Layers = Mapping[Origin, Settings]


def merge(layers: Layers) -> Settings:
    values: dict[str, Any] = {}
    origins: dict[str, Origin] = {}
    for origin in (each for each in PRECEDENCE if each in layers):
        for setting in (each for each in fields(Settings) if each.name != "origins"):
            if (value := getattr(layers[origin], setting.name)) == setting.default:
                continue
            if name_of := setting.metadata.get("name_of"):
                names, earlier = [*map(name_of, value)], values.get(setting.name, ())
                value = (*(each for each in earlier if name_of(each) not in names), *value)
            values[setting.name], origins[setting.name] = value, origin
    return Settings(**values, origins=origins)
