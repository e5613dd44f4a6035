"""The three ways to ask a Docker engine for NVIDIA cards."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from docker.types import DeviceRequest

from torchrepro.text import one_line

Method = Literal["CDI", "the nvidia runtime", "a device request"]

_CDI_KIND = "nvidia.com/gpu"
_DRIVER_CAPABILITIES = ["compute", "utility"]
_REFUSALS = ("could not select device driver", "CDI device", "nvidia-container", "NVML")


def offered_method(info: Mapping[str, Any], cards: Sequence[str]) -> Method:
    """By what `docker info` lists. Device requests are never listed, so they come last."""
    discovered = {device.get("ID") for device in info.get("DiscoveredDevices") or ()}
    if all(f"{_CDI_KIND}={card}" in discovered for card in cards):
        return "CDI"
    if "nvidia" in (info.get("Runtimes") or {}):
        return "the nvidia runtime"
    return "a device request"


def for_engine(info: Mapping[str, Any], cards: Sequence[str]) -> dict[str, Any]:
    """Container settings that hand over exactly these cards, given by UUID, in this order."""
    listed = ",".join(cards)
    environment = {"CUDA_VISIBLE_DEVICES": listed}
    method = offered_method(info, cards)
    if method == "the nvidia runtime":
        environment["NVIDIA_VISIBLE_DEVICES"] = listed
        environment["NVIDIA_DRIVER_CAPABILITIES"] = ",".join(_DRIVER_CAPABILITIES)
        return {"runtime": "nvidia", "environment": environment}
    if method == "CDI":
        request = DeviceRequest(driver="cdi", device_ids=[f"{_CDI_KIND}={card}" for card in cards])
    else:
        request = DeviceRequest(
            device_ids=list(cards), capabilities=[["gpu", *_DRIVER_CAPABILITIES]]
        )
    return {"device_requests": [request], "environment": environment}


def explain_refusal(said: str) -> str | None:
    if not any(refusal in said for refusal in _REFUSALS):
        return None
    return (
        f"The Docker engine cannot hand GPUs to a container ({one_line(said)}). Install the NVIDIA "
        "Container Toolkit, run `nvidia-ctk runtime configure --runtime=docker` and restart "
        "Docker; or use --runner local or --gpu virtual."
    )
