"""Running a probe on no more of its stack than it needs, with the result that all of it gives."""

import re
from collections.abc import Callable
from itertools import pairwise

from torchrepro.errors import UnavailableError
from torchrepro.evidence import tracebacks
from torchrepro.evidence.records import Observation, Record
from torchrepro.evidence.tracebacks import Frame
from torchrepro.probing.probe import Probe
from torchrepro.probing.request import Request
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.source.compiling import COMPILER
from torchrepro.stacks.overlays import ChangedFiles
from torchrepro.stacks.parts import NO_PARTS, TITLES, Part, Parts
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.stack import parts_for_packages, resolve, with_only
from torchrepro.stacks.store import Store
from torchrepro.text import listed

# What no stub can notice: looking into the dispatcher, the files or the process, and C++ tables
# that the CUDA libraries add to as they load.
_IN_CODE: dict[Part, str] = {
    "cuda": r"CUDA(?!_)|_dispatch_|[nN][cC][cC][lL]|pin_?memory|pinned|profiler|nvtx|fuser|caffe2"
    r"|ops\.cuda|_get_all_schemas|symm_mem|ctypes|/proc/|psutil|getrusage|CUDA_VISIBLE|libtorch"
    r"|cudnn\.version|rlimit|ulimit|register_kernel|torch\.library|from torch import .*library",
    "nvrtc": r"nvrtc|NVRTC|jiterator|_compile_kernel",
    "triton": r"[tT]riton",
}
# torch's words for an op, a backend or a library that is not there.
_IN_RESULTS: dict[Part, str] = {
    "cuda": r"wants cuda|Could not run '|these backends|not linked with|undefined symbol|ATen_cuda"
    r"|cannot open shared object|_OpNamespace|No such operator|Unknown builtin op|libtorch_cuda"
    r"|no kernel for",
    "nvrtc": r"nvrtc|NVRTC",
    "triton": r"[tT]riton",
}
_TORCH_COMPILES = re.compile(r"\.compile|dynamo|[iI]nductor|flex_attention")
_SAID = {
    "output",
    "exception",
    "children",
    "tests",
    "witness",
    "calls",
    "facts",
    "printed",
    "crash",
}


def parts_for(request: Request) -> Parts:
    """Those that its probes are sure to be given."""
    return _needed(request.script, needs_cuda=request.gpus.count > 0)


def least_stack(request: Request, store: Store, *, offline: bool = False) -> Stack:
    return with_only(parts_for(request), resolve(request.stack, store, offline=offline), store)


def on_the_least_stack(probe: Probe, store: Store, run_on: Callable[[Stack], Record]) -> Record:
    """A run that comes near a part that it lacks is thrown away, and repeated with that part."""
    whole = resolve(probe.recipe, store)
    if whole.info != probe.stack:
        raise UnavailableError(f"{probe.recipe.title} changed during the run. Run it again.")
    script = probe.script_to_run
    needs_cuda = probe.gpu.count > 0 or probe.toolchain is not None
    needed = _needed(script, needs_cuda=needs_cuda) | parts_for_packages(whole, store)
    while True:
        stack = with_only(needed, whole, store)
        record = run_on(stack)
        if not (missed := _missed(record.observation, stack)):
            seen = record.observation.model_copy(update={"unfetched": tuple(sorted(stack.lacks))})
            return record.model_copy(update={"observation": seen})
        needed |= missed
        names = listed([TITLES[part] for part in sorted(missed)])
        store.say_once(f"{script.title} came near {names}, so it is run again with more fetched.")


def parts_named_in(code: str) -> set[Part]:
    code = re.sub(r"(?m)(^|\s)# .*", "", code)
    return {part for part, words in _IN_CODE.items() if re.search(words, code)}


def parts_missed_in(results: str) -> set[Part]:
    return {part for part, words in _IN_RESULTS.items() if re.search(words, results)}


def _needed(script: Reproducer, *, needs_cuda: bool) -> Parts:
    needed = parts_named_in("\n".join([*script.sources.values(), *script.args]))
    if needs_cuda or COMPILER in script.inferred:
        needed.add("cuda")
    if _TORCH_COMPILES.search(script.inferred.get(COMPILER, "")):
        needed.add("triton")
    return frozenset(needed)


def _missed(seen: Observation, stack: Stack) -> Parts:
    lacks = stack.lacks
    asked = {event.detail.partition(" ")[0] for event in seen.events if event.kind == "wants"}
    if not lacks or lacks & asked:  # it was cut short, so the rest says nothing
        return lacks & asked
    if named := lacks & parts_missed_in(seen.model_dump_json(include=_SAID)):
        return named
    # An import of torch that fails need not say what it missed. One with changed files often fails.
    is_changed = any(isinstance(each.lay_out, ChangedFiles) for each in stack.overlays)
    return lacks if _failed_to_import_torch(seen) and not is_changed else NO_PARTS


def _failed_to_import_torch(seen: Observation) -> bool:
    errors = [seen.exception, *(each.exception for each in seen.children)]
    errors += [each.error for each in seen.tests]
    stacks = [each.traceback for each in errors if each] + [seen.crash.python if seen.crash else ""]
    frames = [Frame("", 0, ""), *(frame for each in stacks for frame in tracebacks.frames(each))]
    return any(
        frame.function == "<module>"
        and (frame.library_file or "").startswith("torch/")
        and caller.function != "_run_code"  # as torch's launcher is run
        for caller, frame in pairwise(frames)
    )
