"""The settings that lab.toml gives."""

from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.gpus.modes import parse_capability
from torchrepro.labs.manifest import Experiment, Manifest, Timeline, Variant
from torchrepro.reproducers.requirements import Requirements
from torchrepro.settings.listed import torch_pin
from torchrepro.settings.parsing import models_from, torch_allowed_by
from torchrepro.settings.settings import Settings
from torchrepro.stacks.catalogue import find_apex, find_release, python_series
from torchrepro.stacks.spec import StackSpec

# By key, the field of `Settings` where its name differs. A variant's torch gives way to --torch.
_FIELDS = {
    "extras": "packages",
    "requirements": "packages",
    "order": "address_order",
    "looks_for": "symptom",
}
_NOT_SETTINGS = ("script", "edits", "torch")


def inheriting(manifest: Manifest, variant: Variant) -> Variant:
    """The variant, with all that it leaves out taken from the top of the manifest."""
    left_out = (name for name in Variant.model_fields if getattr(variant, name) is None)
    return variant.model_copy(update={name: getattr(manifest, name) for name in left_out})


def from_manifest(variant: Variant, folder: Path) -> Settings:
    listed = Requirements()
    if variant.requirements:
        listed.add_file(file_in(folder, variant.requirements))
    pin = None if variant.torch else torch_pin(listed, variant.python)
    if not (torch := variant.torch or (pin and torch_allowed_by(pin))):
        raise UsageError('Add the reported release, as in torch = "1.4.0".')
    package = variant.package if isinstance(variant, Timeline) else None
    return Settings(
        args=tuple(variant.args or ()),
        env=tuple(f"{name}={value}" for name, value in (variant.env or {}).items()),
        include=tuple(file_in(folder, name) for name in variant.include or ()),
        mount=tuple(_mounted(folder, name) for name in variant.mount or ()),
        nproc_per_node=variant.nproc_per_node,
        provided=(package,) if package else (),
        stack=StackSpec(find_release(torch)),
        apex=find_apex(variant.apex).name if variant.apex else None,
        packages=(*(variant.extras or ()), *listed.packages),
        python=python_series(variant.python) if variant.python else None,
        models=models_from(variant.models or ()),
        gpus=variant.gpus,
        # An address order or a capability can be chosen only on virtual GPUs.
        gpu="virtual" if variant.order or variant.capability else None,
        capability=parse_capability(variant.capability) if variant.capability else None,
        address_order=variant.order,
        match=tuple(variant.match or ()),
        ignore_values=variant.ignore_values,
        good=find_release(variant.good).version if variant.good else None,
        symptom=variant.looks_for or ("hang" if variant.hangs_after else None),
        tolerance=variant.tolerance,
        hangs_after=variant.hangs_after,
    )


def set_by(variant: Variant, lab: Settings) -> Settings:
    """Those of the `lab`'s settings that the variant states for itself."""
    keys = (key for key in Variant.model_fields if getattr(variant, key) is not None)
    names = {_FIELDS.get(key, key) for key in keys if key not in _NOT_SETTINGS}
    needs_card = isinstance(variant, Experiment) and variant.needs_card
    return Settings(**{name: getattr(lab, name) for name in names}, needs_card=needs_card)


def file_in(folder: Path, name: str) -> Path:
    path = folder / name
    if not path.resolve().is_relative_to(folder):
        raise UsageError(f"{name} lies outside the lab {folder.name}. Move it into its folder.")
    return path


def _mounted(folder: Path, name: str) -> Path:
    """A lab may be a stranger's, so it can show a probe only what is in its own folder."""
    if Path(name).is_absolute() or name.startswith(("~", "..")):
        raise UsageError(f"{name} lies outside the lab {folder.name}. Give it with --mount.")
    return file_in(folder, name)
