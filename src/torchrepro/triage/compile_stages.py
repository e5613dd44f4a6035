"""Which stage of torch.compile has a bug, found by stopping the compiler after each."""

import ast
import re
from dataclasses import dataclass, replace

from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.source.syntax import code_of, tree_of
from torchrepro.verdicts.judge import Judgement

UNCOMPILED = "none"
_BACKENDS = ("eager", "aot_eager", "inductor")  # each does what the one before does, and more
_COMPILES = re.compile(r"\btorch\.compile\b|from torch import .*\bcompile\b|(?<!\bre)\.compile\(\)")
_MODULE = "torchrepro_stage"
_REPLACEMENT = """\
import functools

import torch

BACKEND, original = {backend!r}, torch.compile


@functools.wraps(original)
def compile(model=None, backend=None, mode=None, options=None, **keywords):
    if BACKEND == "none":
        return model if model is not None else lambda function: function
    return original(model, backend=BACKEND, **keywords)


torch.compile = compile
"""


@dataclass(frozen=True)
class Stages:
    judgements: dict[str, Judgement]  # in order, up to the first that shows the bug

    @property
    def failing(self) -> str | None:
        """None unless the stage just before it is known to be free of the bug."""
        *earlier, last = self.judgements
        return last if not earlier or self.judgements[earlier[-1]].verdict == "absent" else None


def compiles(script: Reproducer) -> bool:
    return bool(_COMPILES.search(code_of([script.files[script.name]])))


def stages_of(prober: Prober, request: Request, shown: Judgement) -> Stages:
    """`shown` is the judgement on the script as it stands."""
    code = code_of([request.script.files[request.script.name]])
    named = {*re.findall(r"\bbackend='?([\w.]+)", code)} - {"nccl", "gloo", "mpi"}
    own = next((each for each in reversed(_BACKENDS) if each in named or not named), None)
    judgements = {}
    for backend in (UNCOMPILED, *_BACKENDS[: _BACKENDS.index(own or "inductor")]):
        staged = replace(request, script=_stopping_after(request.script, backend))
        result = prober.run(staged)
        # As a run of the script itself, which has shown that its GPU mode can show the bug.
        judgements[backend] = (
            prober.judge(request, result.record) if result.record else result.judgement
        )
        if judgements[backend].verdict == "reproduced":
            return Stages(judgements)
    return Stages(judgements | {own or "the script's own backend": shown})


def _stopping_after(script: Reproducer, backend: str) -> Reproducer:
    """The import is put on the line that imports torch, so that no line of the script moves."""
    source = script.files[script.name]
    nodes = ast.walk(tree_of(source))
    imports = (each for each in nodes if isinstance(each, ast.Import | ast.ImportFrom))
    lines = source.split(b"\n")
    for node in [each for each in imports if re.search(r"\btorch\b", ast.unparse(each))][:1]:
        line, column = lines[node.lineno - 1], node.col_offset
        lines[node.lineno - 1] = line[:column] + f"import {_MODULE}; ".encode() + line[column:]
    added = {f"{_MODULE}.py": _REPLACEMENT.format(backend=backend).encode()}
    return replace(script, files={**script.files, script.name: b"\n".join(lines), **added})
