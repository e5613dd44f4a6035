"""Hugging Face models as layers. The hub's client fetches them, and runs none of their code."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import Data
from torchrepro.files import digest, write_atomically
from torchrepro.processes import run_helper
from torchrepro.stacks import hub_client
from torchrepro.stacks.model_files import FOR_OTHER_TOOLS, needed_files
from torchrepro.stacks.network import ca_bundle, network_environment
from torchrepro.stacks.store import Layer, Site, Store
from torchrepro.text import one_line


@dataclass(frozen=True)
class Model:
    name: str
    revision: str = "main"
    weights: bool = True
    asked_for: bool = True  # by the user, and not only by the script
    variants: tuple[str, ...] = ("",)  # of its weights; "" is the usual one


class Snapshot(Data):
    """A model at one commit. It is looked up once, so later runs get the same and work offline."""

    name: str
    commit: str
    sizes: dict[str, int]

    @property
    def folder(self) -> str:
        """Its name in the hub client's cache."""
        return "--".join(["models", *self.name.split("/")])


def model_layer(
    model: Model, store: Store, *, has_safetensors: bool, offline: bool
) -> tuple[Layer, Snapshot]:
    kept = f"resolutions/model-{digest(model.name, model.revision)}.json"
    snapshot = store.remembered(kept, Snapshot, lambda: _look_up(model, offline))
    files = needed_files(
        snapshot.sizes,
        weights=model.weights,
        variants=model.variants,
        has_safetensors=has_safetensors,
    )
    size = sum(snapshot.sizes[name] for name in files)

    def build(site: Site) -> None:
        _ask_the_hub(model, "download", [snapshot.commit, files, str(site.scratch)], site.on_tick)
        target = site.target / snapshot.folder
        within = Path("snapshots", snapshot.commit)
        for name in files:  # as plain files, since the client's links differ between its versions
            (target / within / name).parent.mkdir(parents=True, exist_ok=True)
            (target / within / name).hardlink_to(
                (site.scratch / snapshot.folder / within / name).resolve()
            )
        # The script names no revision, so whichever was chosen stands in for the main one.
        write_atomically(target / "refs/main", snapshot.commit)

    contents = digest(model.name, snapshot.commit, files)
    return Layer(f"model-{contents}", f"model {model.name}", {contents: size}, build), snapshot


def _look_up(model: Model, offline: bool) -> Snapshot:
    if offline:
        raise UnavailableError(f"The model {model.name} has not been looked up yet.")
    answer = _ask_the_hub(model, "look_up", [model.revision, FOR_OTHER_TOOLS], lambda: None)
    return Snapshot.model_validate_json(answer)


def _ask_the_hub(
    model: Model, call: str, arguments: list[object], on_tick: Callable[[], None]
) -> str:
    env = network_environment() | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    if bundle := ca_bundle():
        env["REQUESTS_CA_BUNDLE"] = bundle
    given = json.dumps([model.name, *arguments])
    done = run_helper(
        [sys.executable, "-P", hub_client.__file__, call, given], env=env, on_tick=on_tick
    )
    if done.returncode:
        raise UnavailableError(
            f"The model {model.name} cannot be had from the Hugging Face hub "
            f"({one_line(done.stdout or done.stderr[-150:], 150)}). Check its name and your "
            "network; a gated model needs HF_TOKEN, and a folder of your own needs --include or "
            "--mount."
        )
    return done.stdout.splitlines()[-1]


def has_a_hub_token() -> bool:
    from huggingface_hub import get_token

    return bool(get_token())
