"""Hugging Face models as layers. The hub's client fetches them, and runs none of their code."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence.records import Data
from torchrepro.files import digest, write_atomically
from torchrepro.stacks.store import Layer, Site, Store
from torchrepro.text import one_line
from torchrepro.units import format_size

UNASKED_LIMIT = 2_000_000_000  # a script's words alone do not start a larger download
_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".ckpt")
_FOR_OTHER_TOOLS = (".onnx", ".onnx_data", ".h5", ".msgpack", ".ot", ".tflite", ".gguf", ".mlmodel")
_OTHER_FOLDERS = ("onnx", "openvino", "coreml", "runs", "original")


@dataclass(frozen=True)
class Model:
    name: str
    revision: str = "main"
    weights: bool = True
    asked_for: bool = True  # by the user, and not only by the script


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
    model: Model, store: Store, *, old_format: bool, offline: bool
) -> tuple[Layer, Snapshot]:
    """`old_format` is for a transformers that cannot read safetensors."""
    kept = f"resolutions/model-{digest(model.name, model.revision)}.json"
    snapshot = store.remembered(kept, Snapshot, lambda: _look_up(model, offline))
    files = _needed(snapshot.sizes, model.weights, old_format)
    size = sum(snapshot.sizes[name] for name in files)

    def build(site: Site) -> None:
        with _hub_errors(model):
            from huggingface_hub import hf_hub_download

            for name in files:
                hf_hub_download(model.name, name, revision=snapshot.commit, cache_dir=site.scratch)
                site.on_tick()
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
    layer = Layer(f"model-{contents}", f"model {model.name}", {contents: size}, build)
    if size > UNASKED_LIMIT and not model.asked_for and not store.has(layer):
        raise UsageError(
            f"The script loads {model.name}, which is {format_size(size)}. "
            f"Add --model {model.name} to download it."
        )
    return layer, snapshot


def _look_up(model: Model, offline: bool) -> Snapshot:
    if offline:
        raise UnavailableError(f"The model {model.name} has not been looked up yet.")
    with _hub_errors(model):
        from huggingface_hub import HfApi, get_hf_file_metadata, hf_hub_url

        info = HfApi().model_info(model.name, revision=model.revision, files_metadata=True)
        sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
        for name in (name for name in _needed(sizes, True, False) if not sizes[name]):
            url = hf_hub_url(model.name, name, revision=info.sha)  # mirrors list no sizes
            sizes[name] = get_hf_file_metadata(url).size or 0
    return Snapshot(name=model.name, commit=str(info.sha), sizes=sizes)


def _needed(sizes: dict[str, int], weights: bool, old_format: bool) -> list[str]:
    """One copy of the weights, where a model has them in several formats."""
    paths = [
        path for path in map(PurePosixPath, sorted(sizes)) if path.parts[0] not in _OTHER_FOLDERS
    ]
    present = [each for each in _WEIGHTS if any(path.suffix == each for path in paths)]
    best = ".bin" if old_format and ".bin" in present else present[0] if present else None
    unwanted = {*_FOR_OTHER_TOOLS, *_WEIGHTS} - ({best} if weights else set())
    return [str(path) for path in paths if not {*path.suffixes} & unwanted]


@contextmanager
def _hub_errors(model: Model) -> Iterator[None]:
    from huggingface_hub.utils import disable_progress_bars, logging  # type: ignore[attr-defined]

    disable_progress_bars()
    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    try:
        yield
    except Exception as error:  # the client's errors share no narrower base class
        raise UnavailableError(
            f"The model {model.name} cannot be had from the Hugging Face hub "
            f"({one_line(str(error), 150)}). Check its name and your network; a gated model needs "
            "HF_TOKEN, and a folder of your own needs --include or --mount."
        ) from None


def has_a_hub_token() -> bool:
    from huggingface_hub import get_token

    return bool(get_token())
