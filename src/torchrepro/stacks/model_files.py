"""Which files of a model's repository a script needs: one copy of each set of weights."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import PurePosixPath

FOR_OTHER_TOOLS = (".onnx", ".onnx_data", ".h5", ".msgpack", ".ot", ".tflite", ".gguf", ".mlmodel")
_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".ckpt")  # the best first
_OTHER_FOLDERS = ("onnx", "openvino", "coreml", "runs", "original")
_VARIANT = re.compile(r"\.((?:fp|bf)\d+|(?:non_)?ema)(?=[.-])")


def needed_files(
    names: Collection[str], *, weights: bool, variants: Collection[str], has_safetensors: bool
) -> list[str]:
    """`variants` are those that the script asks for, as in variant="fp16"; "" is the usual one."""
    paths = [path for path in map(PurePosixPath, names) if path.parts[0] not in _OTHER_FOLDERS]
    paths = [path for path in paths if not {*path.suffixes} & {*FOR_OTHER_TOOLS}]
    needed = [path for path in paths if not _format(path)]
    by_folder = defaultdict(list)
    for path in filter(_format, paths if weights else ()):
        by_folder[str(path.parent)].append(path)
    if "model_index.json" in names:  # a pipeline's parts have folders, and these only repeat them
        by_folder.pop(".", None)
    for files in by_folder.values():
        for variant in variants:
            needed += _one_copy(files, variant, has_safetensors)
    return sorted({*map(str, needed)})


def _one_copy(
    files: list[PurePosixPath], variant: str, has_safetensors: bool
) -> list[PurePosixPath]:
    files = [each for each in files if not each.name.startswith("consolidated.")] or files
    of_variant = [each for each in files if variant and f".{variant}" in each.name]
    files = of_variant or [each for each in files if not _VARIANT.search(each.name)] or files
    order = _WEIGHTS if has_safetensors else (".bin", *_WEIGHTS)
    # A trainer leaves these beside the weights.
    formats = {_format(each) for each in files if not each.name.startswith("training_args")}
    best = next((each for each in order if each in formats), None)
    return [each for each in files if _format(each) == best]


def _format(path: PurePosixPath) -> str | None:
    """An index of shards goes with them."""
    return next((each for each in path.suffixes if each in _WEIGHTS), None)
