"""What a script needs and does not say: GPUs, packages and models."""

import ast
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from torchrepro.source.commands import Launch
from torchrepro.source.reachable import names_in, reachable_nodes
from torchrepro.source.syntax import called, text_of, tree_of

# By the name that is imported. A name that is not here is never guessed at: anyone can register it.
PACKAGES = {
    **{name: name for name in (
        "accelerate", "datasets", "diffusers", "dill", "einops", "expecttest", "h5py", "hypothesis",
        "kornia", "lightning", "matplotlib", "networkx", "numba", "omegaconf", "onnx",
        "onnxruntime", "onnxscript", "packaging", "pandas", "parameterized", "peft", "psutil",
        "pytest", "requests", "safetensors", "scipy", "sentencepiece", "sympy", "tabulate",
        "tensorboard", "tensordict", "timm", "tokenizers", "torchao", "torchaudio", "torchdata",
        "torchinfo", "torchmetrics", "torchtext", "torchvision", "tqdm", "transformers",
    )},
    "PIL": "pillow",
    "cv2": "opencv-python-headless",
    "huggingface_hub": "huggingface-hub",
    "pytorch_lightning": "pytorch-lightning",
    "sentence_transformers": "sentence-transformers",
    "sklearn": "scikit-learn",
    "torch_geometric": "torch-geometric",
    "typing_extensions": "typing-extensions",
    "yaml": "pyyaml",
}  # fmt: skip
# Parts of torch that import a package which torch does not depend on.
_BEHIND_TORCH = {
    "torch.utils.tensorboard": "tensorboard",
    "torch.testing._internal": "expecttest",
}

_USES_CUDA = re.compile(
    r"""\.cuda\(|['"](cuda(:[^'"]*)?|nccl)['"]|\bcuda\.(?!manual_seed|empty_cache|amp\b)\w|apex\b"""
    r"|\bdevice=\d\b"
)
_HIGHEST_DEVICE = re.compile(
    r"(?:cuda:|\.cuda\((?:device=)?|\.to\(|set_device\(|device\('cuda', "
    r"|cuda\.device\(|device=)(\d)\b"
)
_DEVICE_LIST = re.compile(r"device(?:_id)?s=[\[(]([\d, ]+)[\])]")
_COUNT_COMPARED = re.compile(r"device_count\(\) (>=|>|<=|<|==|!=) (\d)\b")
_VISIBLE = re.compile(r"CUDA_VISIBLE_DEVICES'\] = '([\d, ]+)'")
_SPAWNED = re.compile(r"\b(?:nprocs|world_size|WORLD_SIZE|n_?gpus?|num_gpus) ?= ?(\d)\b")
_SEVERAL = re.compile(
    r"\bDataParallel\(|\bdata_parallel\(|(?<!print\()torch\.cuda\.device_count\(\)"
)
_ANOTHER_DEVICE = re.compile(r"\b(mps|xpu|hpu|npu|mtia)\.is_available\(|\btorch\.has_(mps)\b")
_LOADERS = ("from_pretrained", "SentenceTransformer", "CrossEncoder", "snapshot_download")
_NO_WEIGHTS = re.compile(r"(Config|Tokenizer(Fast)?|Processor|FeatureExtractor)\.from_pretrained$")
MODEL_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


@dataclass(frozen=True)
class Needs:
    gpus: int = 0
    can_do_without_gpus: bool = False  # it asks whether there are any
    chooses_the_cpu: bool = False  # by its arguments
    packages: tuple[str, ...] = ()
    models: tuple[tuple[str, bool], ...] = ()  # each name, and whether its weights are loaded
    weight_variants: tuple[str, ...] = ("",)  # as in variant="fp16"; "" is the usual one


def needs_of(
    sources: Sequence[bytes], modules: Collection[str], launch: Launch | None, code: str
) -> Needs:
    """`modules` are the dotted names that it takes from the stack."""
    tops = {module.partition(".")[0] for module in modules}
    packages = [PACKAGES[name] for name in sorted(tops) if name in PACKAGES]
    packages += [
        package
        for part, package in _BEHIND_TORCH.items()
        if any(module.startswith(part) for module in modules)
    ]
    return Needs(
        gpus=_gpus(code, launch),
        can_do_without_gpus="cuda.is_available()" in code,
        packages=tuple(packages),
        models=tuple(_models(sources).items()),
        weight_variants=_weight_variants(code),
    )


def other_device(code: str) -> str | None:
    """A script that also tries CUDA gets a GPU, and so does not fall back to the CPU."""
    found = None if "cuda" in code else _ANOTHER_DEVICE.search(code)
    return found[1] or found[2] if found else None


def _gpus(code: str, launch: Launch | None) -> int:
    if not _USES_CUDA.search(code):
        return 0
    counts = [1 + int(number) for number in _HIGHEST_DEVICE.findall(code)]
    for listed in (*_DEVICE_LIST.findall(code), *_VISIBLE.findall(code)):
        counts += [1 + int(number) for number in re.findall(r"\d+", listed)]
    counts += [int(n) + (sign in (">", "<=")) for sign, n in _COUNT_COMPARED.findall(code)]
    counts += map(int, _SPAWNED.findall(code))
    counts += [launch.processes or 2] if launch else []
    counts += [2] if _SEVERAL.search(_COUNT_COMPARED.sub("", code)) else []
    return min(max([1, *counts]), 8)


def _weight_variants(code: str) -> tuple[str, ...]:
    named = re.findall(r"\bvariant='(\w+)'", code)
    usual = [""] if code.count("from_pretrained(") > len(named) or not named else []
    return tuple(sorted({*named, *usual}))


def _models(sources: Sequence[bytes]) -> Mapping[str, bool]:
    found: dict[str, bool] = {}
    names = [name.encode() for name in (*_LOADERS, "pipeline")]
    for source in (source for source in sources if any(name in source for name in names)):
        others = (tree_of(other) for other in sources if other is not source)
        nodes = reachable_nodes(tree_of(source), (name for e in others for name in names_in(e)))
        constants = {
            ast.unparse(node.targets[0]): text_of(node.value)
            for node in nodes
            if isinstance(node, ast.Assign)
        }
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            named = [each.value for each in call.keywords if each.arg and "model" in each.arg]
            given = {"pipeline": named or call.args[1:]}.get(called(call))
            if called(call) in _LOADERS:
                given = call.args or named
            for argument in (given or [])[:1]:
                name = text_of(argument) or constants.get(ast.unparse(argument), "")
                if MODEL_NAME.fullmatch(name) and not _is_saved_by(nodes, argument, name):
                    weights = not _NO_WEIGHTS.search(ast.unparse(call.func))
                    found[name] = found.get(name, False) or weights
    return found


def _is_saved_by(nodes: Iterable[ast.AST], argument: ast.expr, name: str) -> bool:
    """A folder that the script writes a model to, and then loads it from."""
    saves = (
        n for n in nodes if isinstance(n, ast.Call) and called(n).startswith("save") and n.args
    )
    return any(ast.unparse(save.args[0]) in (ast.unparse(argument), repr(name)) for save in saves)
