"""Describing where results come from."""

from collections.abc import Iterable

from torchrepro.evidence.records import UNTESTED, GpuInfo, Record
from torchrepro.gpus.modes import DEFAULT_MEMORY, LIMITS
from torchrepro.report.markdown import code, plain, table
from torchrepro.stacks.locks import apex_locks
from torchrepro.text import count_of
from torchrepro.units import format_size

_CARD_METHODS = {"cdi": "CDI", "runtime": "the NVIDIA runtime", "request": "a device request"}
_RUNNERS = {"docker": "in Docker", "local": "outside any container"}
_MODES = {
    "virtual": "on virtual GPUs",
    "split": "on one real GPU shown as several",
    "nvidia": "on real GPUs",
    "none": "with no GPU",
}
_UNWITNESSED = (
    "The evidence holds {} that passed and did not record which of the script's statements ran. "
    "Run the lab again to replace them."
)
_VALUES = {
    True: (
        "Values on virtual GPUs came from CPU kernels. Rounding, random draws and the order of "
        "ties differ from a card's."
    ),
    False: (
        "Where kernels were skipped, virtual GPUs computed no values. They can do that only from "
        "torch 1.9.0 on."
    ),
}


def gpus_in_words(gpu: GpuInfo) -> str:
    if gpu.mode == "virtual":
        capability = f" of capability {gpu.capability}" if gpu.capability else ""
        is_sized = gpu.memory and gpu.memory != DEFAULT_MEMORY
        size = f" with {(gpu.memory or 0) / 2**30:.3g} GiB" if is_sized else ""
        return count_of(gpu.count, "virtual GPU") + capability + size
    if gpu.mode == "split":
        return f"one {gpu.cards[0]} split into {gpu.count}"
    if gpu.mode == "nvidia":
        return f"{gpu.count} x {', '.join(dict.fromkeys(gpu.cards))}"
    return "no GPU"


def where(record: Record) -> str:
    setup = record.setup
    image = (
        f" in {setup.container.image}" if setup.stack.origin == "image" and setup.container else ""
    )
    gpus = " ".join(filter(None, [gpus_in_words(setup.gpu), _cards_through(record)]))
    return f"torch {setup.stack.torch}{image}, {setup.runner} runner, {gpus}"


def in_words(record: Record) -> str:
    """As markdown, for a sentence that a stranger reads."""
    setup, gpu = record.setup, record.setup.gpu
    gpus = gpus_in_words(gpu)
    if gpu.mode == "split":
        gpus = f"one real {gpu.cards[0]} that our software presents as {count_of(gpu.count, 'GPU')}"
    return plain(f"torch {setup.stack.torch} with {gpus}, {_RUNNERS[setup.runner]}")


def places_used(records: Iterable[Record]) -> str:
    setups = [record.setup for record in records]
    places = [
        f"{words} {' or '.join(_MODES[mode] for mode in _MODES if mode in modes)}"
        for runner, words in _RUNNERS.items()
        if (modes := {each.gpu.mode for each in setups if each.runner == runner})
    ]
    return " and ".join(places)


def _cards_through(record: Record) -> str:
    method = record.setup.container.cards_through if record.setup.container else ""
    return method and f"through {_CARD_METHODS.get(method, method)}"


def briefly_where(record: Record) -> str:
    setup = record.setup
    return plain(f"{setup.stack.torch}, {setup.runner}, {setup.gpu.mode}")


def modes_used(records: Iterable[Record]) -> str:
    pairs = {f"{r.setup.runner} runner, GPU mode {r.setup.gpu.mode}" for r in records}
    return "; ".join(sorted(pairs))


def stack_table(record: Record) -> str:
    stack, gpu, seen = record.setup.stack, record.setup.gpu, record.observation.versions
    wheel = (
        f", wheel sha256 {code(stack.torch_sha256)}" if stack.torch_sha256 else ", the host's own"
    )
    if stack.origin == "image" and (container := record.setup.container):
        wheel = f", from the image {code(container.image)} ({code(container.image_id[:19])})"
    rows = [("torch", plain(stack.torch) + wheel), ("Python", plain(stack.python))]
    rows += [
        (name, plain(seen[name.lower()])) for name in ("CUDA", "cuDNN") if name.lower() in seen
    ]
    rows += [
        (
            "apex",
            f"NVIDIA/apex at {code(apex.commit[:12])} ({apex.date}): the Python files of "
            f"{code(apex.wheel.pin)}, a third party's upload to PyPI",
        )
        for apex in apex_locks()
        if apex.name == stack.apex
    ]
    if stack.extras or stack.overlays:
        rows.append(("Added", ", ".join(map(code, [*stack.extras, *stack.overlays]))))
    if stack.left_out:
        rows.append(("Inferred, and not to be had", ", ".join(map(code, stack.left_out))))
    if record.setup.models:
        rows.append(("Models", ", ".join(map(code, record.setup.models))))
    if inferred := [text for name, text in record.inferred.items() if name != UNTESTED]:
        rows.append(("Inferred", plain("; ".join(inferred))))
    details = [gpus_in_words(gpu)]
    details += [f"driver {gpu.driver}"] if gpu.driver else []
    details += [f"{gpu.order} addresses"] if gpu.order else []
    if gpu.mode == "virtual":
        details.append("values from CPU kernels" if gpu.computes else "kernels skipped")
    details += [f"layer {gpu.layer}"] if gpu.layer else []
    rows += [
        ("Runner", _runner(record)),
        *(
            [("CPU", plain(f"{cpu.model} ({cpu.instructions})"))]
            if (cpu := record.setup.cpu)
            else []
        ),
        ("GPU mode", f"{gpu.mode}: {plain(', '.join(details))}"),
        ("Measured", str(record.date.date())),
    ]
    return table(("Part", "Value"), rows)


def _runner(record: Record) -> str:
    setup = record.setup
    parts: list[str] = [setup.runner]
    parts += filter(None, [plain(_cards_through(record))])
    if setup.limits and setup.limits.memory:
        parts.append(f"{format_size(setup.limits.memory)} of memory")
    if setup.environment:
        parts.append(f"given {', '.join(map(code, setup.environment))}")
    return ", ".join(parts)


def limits(records: Iterable[Record]) -> list[str]:
    runs = [*records]
    setups = [record.setup for record in runs]
    unwitnessed = sum(not each.setup.cpu and each.observation.exit_code == 0 for each in runs)
    gpus = [each.gpu for each in setups]
    runners = [name for name in _RUNNERS if any(each.runner == name for each in setups)]
    used = {gpu.mode for gpu in gpus}
    computed = {gpu.computes for gpu in gpus if gpu.mode == "virtual"}
    return [
        *(f"Runner `{name}`: The script ran {_RUNNERS[name]}." for name in runners),
        *(f"GPU mode `{mode}`: {text}" for mode, text in LIMITS.items() if mode in used),
        *(text for computes, text in _VALUES.items() if computes in computed),
        *[_UNWITNESSED.format(count_of(unwitnessed, "run"))] * bool(unwitnessed),
    ]
