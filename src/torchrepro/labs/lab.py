"""Finding labs, and turning each of their variants into a case."""

import os
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from torchrepro import resources
from torchrepro.errors import UsageError, suggest
from torchrepro.issues.reproducer import load_script_or_issue
from torchrepro.labs.lab_settings import file_in, from_manifest, inheriting, set_by
from torchrepro.labs.manifest import (
    FILENAME,
    Experiment,
    Manifest,
    Timeline,
    Variant,
    read_manifest,
)
from torchrepro.reproducers.kinds import file_of
from torchrepro.reproducers.reproducer import Invocation, Reproducer
from torchrepro.settings.case import Case, case_of, invocation_of
from torchrepro.settings.listed import read_requirements
from torchrepro.settings.settings import Layers, Settings, merge
from torchrepro.stacks.catalogue import releases_between

REPORTED = "reported"
DEFAULT_SCRIPT = "repro.py"
OWN_LABS = Path("labs")
# By name, since `torchrepro new` in a checkout puts a stranger's script in the same folder.
SHIPPED = ("lstm-o1", "gru-flatten", "dp-o2", "half-misaligned", "gpt2-o3")


@dataclass(frozen=True)
class Lab:
    folder: Path
    manifest: Manifest
    # Scripts are read once, so that an edit during a run cannot change it halfway.
    _scripts: dict[str, Reproducer] = field(default_factory=dict)
    _as_written: dict[str, Case] = field(default_factory=dict)  # by variant

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def title(self) -> str:
        return self.manifest.title.strip() or self.name

    @cached_property
    def experiments(self) -> list[Experiment]:
        """The bug as it was reported comes first."""
        reported = Experiment(
            id=REPORTED,
            change="None: the script as reported",
            expect="reproduced",
            edits=self.manifest.edits,
            frames=self.manifest.frames,
            precondition=self.manifest.precondition,
        )
        return [reported, *self.manifest.experiment]

    def variant(self, name: str) -> Variant:
        """A timeline or an experiment, in that order."""
        found: dict[str, Variant] = {each.id: each for each in self.experiments}
        found |= {each.id: each for each in self.manifest.timeline}
        if name not in found:
            raise UsageError(f"{self.name} has nothing called {name!r}. {suggest(name, found)}")
        return found[name]

    def source(self, name: str) -> str:
        return load_script_or_issue(file_in(self.folder, name), Invocation()).text

    def case(
        self, variant: Variant, flags: Settings | None = None, *, own_keys_win: bool = False
    ) -> Case:
        """With `own_keys_win`, no flag undoes what the variant sets for itself."""
        if flags is not None:
            return self._case(variant, flags, own_keys_win)
        if (key := variant.model_dump_json()) not in self._as_written:
            self._as_written[key] = self._case(variant, Settings(), own_keys_win=False)
        return self._as_written[key]

    def _case(self, variant: Variant, flags: Settings, own_keys_win: bool) -> Case:
        whole = inheriting(self.manifest, variant)
        lab = from_manifest(whole, self.folder)
        own = set_by(variant, lab) if own_keys_win else Settings()
        script = self._script(whole, merge({"lab": lab, "flags": flags, "experiment": own}))
        lab = replace(lab, packages=(*lab.packages, *script.installs.packages))
        layers: Layers = {"lab": lab, "flags": flags, "experiment": own}
        case = case_of(self.name, script, layers, read_requirements(flags))
        if variant is self.experiments[0]:
            return case
        as_reported = inheriting(self.manifest, self.experiments[0])
        settings = merge({"lab": from_manifest(as_reported, self.folder), "flags": flags})
        reported = self._script(as_reported, settings)
        is_same = reported.info == script.info
        return case if is_same else case.with_request(replace(case.request, varies=reported))

    def _script(self, whole: Variant, settings: Settings) -> Reproducer:
        path = file_in(self.folder, whole.script or DEFAULT_SCRIPT)
        invocation = replace(invocation_of(settings), top=self.folder)
        if (key := repr((path, whole.edits, invocation))) not in self._scripts:
            edit = partial(_edited, edits=whole.edits, script=path.name)
            self._scripts[key] = load_script_or_issue(path, replace(invocation, edit=edit))
        return self._scripts[key]


def lab_folders() -> dict[str, Path]:
    """By name: the shipped labs, those in ./labs, and those in TORCHREPRO_LABS. Later ones win."""
    extra = filter(None, os.environ.get("TORCHREPRO_LABS", "").split(os.pathsep))
    parents = [resources.LABS, OWN_LABS, *map(Path, extra)]
    found = (path.parent for parent in parents for path in sorted(parent.glob(f"*/{FILENAME}")))
    return {folder.name: folder.resolve() for folder in found}


def is_shipped(lab: Lab) -> bool:
    return lab.name in SHIPPED and lab.folder.parent == resources.LABS


def find_lab(target: str) -> Lab | None:
    """The lab with this name, folder or manifest; None when the target is a script or a folder."""
    path = Path(target)
    if path.name == FILENAME or (path / FILENAME).is_file():
        return load_lab(path.parent if path.name == FILENAME else path)
    if file_of(target).is_file() or file_of(target).suffix in (".py", ".ipynb"):
        return None
    folders = lab_folders()
    name = target if target in folders else target.removeprefix("lab-")
    if name not in folders and path.is_dir():
        return None
    if name not in folders:
        raise UsageError(f"There is no lab or script {target!r}. {suggest(name, folders)}")
    return load_lab(folders[name])


def load_lab(folder: Path) -> Lab:
    """Checks all that can be checked without running anything."""
    lab = Lab(folder.resolve(), read_manifest(folder / FILENAME))
    manifest = lab.manifest
    where = folder / FILENAME
    for variants in (lab.experiments, manifest.timeline):
        for name, count in Counter(variant.id for variant in variants).items():
            if count > 1:
                raise UsageError(f"{where}: the id {name!r} is taken. Choose another.")
        for variant in variants:
            try:
                # One that names its own release may well test the good one.
                lab.case(variant).check(sides_must_differ=variant.torch is None)
                if isinstance(variant, Timeline) and not variant.package:
                    releases_between(variant.first, variant.last)
            except UsageError as error:
                raise UsageError(f"{where}, {variant.id}: {error}") from None
    for name in filter(None, (manifest.fix, manifest.upstream_reproducer)):
        lab.source(name)
    return lab


def _edited(text: str, edits: dict[str, str], script: str) -> str:
    for old, new in edits.items():
        if text.count(old) != 1:
            raise UsageError(
                f"An edit needs {old!r} to occur once in {script}, and it occurs "
                f"{text.count(old)} times. Quote more or less of the line."
            )
        text = text.replace(old, new)
    return text
