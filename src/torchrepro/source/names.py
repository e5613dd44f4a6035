"""The names that code uses without defining them, and the imports that people leave out."""

import ast
import builtins
from collections.abc import Iterable, Iterator

from torchrepro.source.syntax import tree_of

_MODULES = (
    *("torch", "torchvision", "torchaudio", "numpy", "os", "sys", "io", "gc", "math", "time"),
    *("copy", "pickle", "random", "functools", "itertools", "tempfile", "warnings", "unittest"),
    "pytest",
)
_FROM = {
    "torch": ("nn", "optim", "Tensor", "autograd"),
    "torch.autograd": ("Variable", "Function", "gradcheck", "gradgradcheck"),
    "torch.nn": (
        *("Parameter", "Module", "Sequential", "DataParallel", "Linear", "Embedding", "LSTM"),
        *("GRU", "ReLU", "Conv1d", "Conv2d", "Conv3d", "BatchNorm1d", "BatchNorm2d"),
    ),
    "torch.fx.experimental.proxy_tensor": ("make_fx",),
    "torch.utils.data": ("DataLoader", "Dataset", "TensorDataset", "IterableDataset"),
    "torchvision": ("transforms",),
    "collections": ("OrderedDict", "namedtuple"),
    "copy": ("deepcopy",),
    "dataclasses": ("dataclass",),
    "functools": ("partial",),
    "typing": ("Any", "Dict", "List", "Optional", "Tuple", "Union"),
}
USUAL_IMPORTS = {
    **{name: f"import {name}" for name in _MODULES},
    "np": "import numpy as np",
    "F": "import torch.nn.functional as F",
    "dist": "import torch.distributed as dist",
    "mp": "import torch.multiprocessing as mp",
    **{name: f"from {module} import {name}" for module, names in _FROM.items() for name in names},
    "DDP": "from torch.nn.parallel import DistributedDataParallel as DDP",
    "display": "display = print",
}
_GIVEN = {*dir(builtins), "__file__", "__class__"} - {"input", "_"}
_SCOPES = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def bound_names(node: ast.AST) -> set[str]:
    """In any scope, which is exact enough to tell what a piece of code lacks."""
    found = set()
    for each in ast.walk(node):
        if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load):
            found.add(each.id)
        elif isinstance(each, ast.arg):
            found.add(each.arg)
        elif isinstance(each, ast.alias):
            found.add(each.asname or each.name.partition(".")[0])
        elif isinstance(name := getattr(each, "name", None), str):
            found.add(name)
    return found


def used_names(node: ast.AST) -> set[str]:
    loads = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    augmented = (each.target for each in ast.walk(node) if isinstance(each, ast.AugAssign))
    return {each.id for each in loads if isinstance(each.ctx, ast.Load)} | {
        each.id for each in augmented if isinstance(each, ast.Name)
    }


def defined_at_the_top(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        shared = (each.names for each in ast.walk(statement) if isinstance(each, ast.Global))
        return {statement.name}.union(*shared)
    return bound_names(statement)


def undefined_names(code: str, *, at_the_top: bool = False) -> list[str]:
    """In the order of their use. Those `at_the_top` are sure to be reached."""
    body = tree_of(code).body
    everywhere = _GIVEN.union(*map(defined_at_the_top, body))
    so_far, found = set(_GIVEN), []
    for statement in body:
        own = bound_names(statement)
        if isinstance(statement, ast.Assign | ast.AugAssign):  # as in `x = x.cuda()`
            loops = (each for each in ast.walk(statement) if isinstance(each, ast.comprehension))
            own = bound_names(statement.value).union(*map(bound_names, loops))
        at_once = {each.id for each in _run_at_once(statement) if isinstance(each, ast.Name)}
        used = used_names(statement)
        found += sorted((used & at_once) - so_far - own)
        found += [] if at_the_top else sorted(used - everywhere - own)
        so_far |= defined_at_the_top(statement)
    return list(dict.fromkeys(found))


def imports_for(names: Iterable[str]) -> list[str]:
    wanted = set(names)
    return [line for name, line in USUAL_IMPORTS.items() if name in wanted]


def _run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    waiting = [node]
    while waiting:
        yield (each := waiting.pop())
        waiting += [] if isinstance(each, _SCOPES) else ast.iter_child_nodes(each)
