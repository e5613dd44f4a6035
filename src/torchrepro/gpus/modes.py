"""From the GPUs that were asked for to a mode that can give them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence.records import AddressOrder, GpuInfo, GpuMode
from torchrepro.gpus.cards import Card, minimum_driver
from torchrepro.native import GPU_LAYER
from torchrepro.text import count_of

MAX_GPUS = 8
CARD_MODES = ("nvidia", "split")
FIRST_TO_COMPUTE = (1, 9)  # older dispatchers cannot hand every op to one kernel
DEFAULT_MEMORY = 16 << 30
LARGE_MEMORY = 80 << 30  # for a script that needs more than the default
MAX_MEMORY = 512 << 30  # a quarter of the address range that the layer gives a device
CAPABILITIES = (
    *("3.5", "3.7", "5.0", "5.2", "5.3", "6.0", "6.1", "6.2", "7.0", "7.2", "7.5"),
    *("8.0", "8.6", "8.7", "8.9", "9.0", "10.0", "10.3", "11.0", "12.0", "12.1"),
)

LIMITS: dict[GpuMode, str] = {
    "nvidia": "Real cards show everything, but for these card models and this driver only.",
    "split": (
        "The logical devices share one card. A kernel that reads another device's pointer does "
        "not fault, collectives are not NCCL's, and the devices do not work in parallel."
    ),
    "virtual": (
        "Virtual GPUs run torch's host-side code and move real bytes, but no CUDA kernel. They "
        "cannot show a kernel's wrong result, a device-side fault or speed."
    ),
    "none": "No GPU was visible, so nothing about CUDA can show.",
}


@dataclass(frozen=True)
class GpuRequest:
    count: int = 0
    mode: GpuMode | None = None  # None takes the best that can work
    order: AddressOrder = "descending"
    memory: int = DEFAULT_MEMORY
    cards: str | None = None
    needs_card: bool = False  # never fall back to virtual GPUs
    declined: bool = False  # a count of 0 was asked for, and is not just the default
    inferred: bool = False  # the count is what the script seems to need, and nobody stated it
    compute: bool = True  # where the release allows it
    capability: str = ""


@dataclass(frozen=True)
class GpuPlan:
    info: GpuInfo
    card_ids: tuple[str, ...] = ()  # kept out of the evidence: they identify a machine

    @property
    def needs_layer(self) -> bool:
        return bool(self.info.layer)

    def environment(self, layer_folder: Path) -> dict[str, str]:
        info = self.info
        if info.mode == "virtual":
            asked = {
                "TORCHREPRO_COMPUTE": "1" if info.computes else "",
                "TORCHREPRO_GPU_CAPABILITY": info.capability.replace(".", ""),
            }
            return {name: value for name, value in asked.items() if value} | {
                "LD_PRELOAD": "libcuda.so libnvidia-ml.so",
                "LD_LIBRARY_PATH": str(layer_folder),  # LD_PRELOAD cannot hold a path with spaces
                "TORCHREPRO_GPU_COUNT": str(info.count),
                "TORCHREPRO_GPU_ORDER": str(info.order),
                "TORCHREPRO_GPU_MEMORY": str(info.memory),
            }
        if info.mode == "split":
            return {
                "LD_PRELOAD": "libsplit.so",
                "LD_LIBRARY_PATH": str(layer_folder),
                "TORCHREPRO_GPU_COUNT": str(info.count),
                "PYTHONWARNINGS": "ignore:Can't initialize NVML",  # the layer's own doing
            }
        return {"CUDA_VISIBLE_DEVICES": ""} if info.mode == "none" else {}


def layer_folder() -> Path:
    if not GPU_LAYER.is_built:
        raise UnavailableError(
            "The GPU layer has not been built from its current source. Install torchrepro again; "
            "in a checkout, any nox session does that."
        )
    return GPU_LAYER.built_folder


def parse_capability(text: str) -> str:
    """From 9.0, or as people also write it: 9, 90, sm_90."""
    digits = re.sub(r"^(sm|compute)_?|\.|a$", "", text.strip().lower())
    for known in CAPABILITIES:
        if digits == known.replace(".", "") or f"{digits}.0" == known:
            return known
    raise UsageError(f"No card has capability {text!r}. Give one of {', '.join(CAPABILITIES)}.")


def can_compute(torch: str) -> bool:
    return series_of(torch) >= FIRST_TO_COMPUTE


def series_of(torch: str) -> tuple[int, ...]:
    """A build from source may have any version."""
    return tuple(map(int, re.findall(r"\d+", torch)[:2]))


def cardless_plan(request: GpuRequest, torch: str = "") -> GpuPlan:
    if request.count == 0:
        return GpuPlan(GpuInfo(mode="none"))
    if request.mode == "none":
        raise UnavailableError(f"This needs {count_of(request.count, 'GPU')}. Drop --gpu none.")
    return GpuPlan(
        GpuInfo(
            mode="virtual",
            count=request.count,
            layer=GPU_LAYER.version,
            order=request.order,
            memory=request.memory,
            computes=request.compute and can_compute(torch),
            capability=request.capability,
        )
    )


def card_plan(
    request: GpuRequest,
    torch: str,
    architectures: Sequence[str],
    cuda: str,
    present: Sequence[Card],
) -> GpuPlan:
    """`nvidia` or `split`. Raises UnavailableError with the reason when neither can be had."""
    cards = [card for card in present if card.can_run(architectures)]
    if not cards:
        raise UnavailableError(
            f"torch {torch} was built for {', '.join(architectures)} and has no code for the "
            f"{present[0].name} (capability {present[0].capability}). Use --gpu virtual, "
            "or another release."
        )
    if not cards[0].has_driver_for(cuda):
        raise UnavailableError(
            f"torch {torch} has CUDA {cuda}, which needs NVIDIA's driver {minimum_driver(cuda)} or "
            f"later, and this is {cards[0].driver}. Update the driver, or use --gpu virtual or an "
            "older release."
        )
    mode = request.mode or ("nvidia" if len(cards) >= request.count else "split")
    if mode == "nvidia" and len(cards) < request.count:
        raise UnavailableError(
            f"This needs {request.count} cards and {len(cards)} can be used. "
            "Use --gpu split to show one card as several."
        )
    cards = cards[: request.count if mode == "nvidia" else 1]
    info = GpuInfo(
        mode=mode,
        count=request.count,
        cards=tuple(card.name for card in cards),
        driver=cards[0].driver,
        layer=GPU_LAYER.version if mode == "split" else "",
    )
    return GpuPlan(info, tuple(card.uuid for card in cards))
