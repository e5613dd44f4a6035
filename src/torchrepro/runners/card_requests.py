"""The three ways to ask a Docker engine for NVIDIA cards."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from docker.types import DeviceRequest

from torchrepro.errors import UnavailableError, UsageError
from torchrepro.gpus.cards import visibility
from torchrepro.text import one_line

Method = Literal["CDI", "the nvidia runtime", "a device request"]

METHODS: dict[str, Method] = {
    "cdi": "CDI",
    "runtime": "the nvidia runtime",
    "request": "a device request",
}
CDI_KIND = "nvidia.com/gpu"
WRITE_CDI_SPEC = "`sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`"

_DRIVER_CAPABILITIES = ["compute", "utility"]
_REFUSALS = ("could not select device driver", "CDI device", "nvidia-container", "NVML")
_PODMAN_WITH_CDI = (5, 4)


def forced_method() -> Method | None:
    name = os.environ.get("TORCHREPRO_CARD_METHOD", "").strip()
    if name and name.lower() not in METHODS:
        raise UsageError(
            f"TORCHREPRO_CARD_METHOD is {name!r}. Choose from {', '.join(METHODS)}, or unset it."
        )
    return METHODS.get(name.lower())


def is_podman(info: Mapping[str, Any]) -> bool:
    return "BuildahVersion" in info


def is_rootless(info: Mapping[str, Any]) -> bool:
    """Podman says so in a field of its own."""
    return bool(info.get("Rootless")) or "name=rootless" in (info.get("SecurityOptions") or ())


def is_wsl(info: Mapping[str, Any]) -> bool:
    """There a container gets all the cards or none, and CDI knows them only as `all`."""
    return "microsoft" in str(info.get("KernelVersion", "")).lower()


def cdi_names(info: Mapping[str, Any], cards: Sequence[str]) -> list[str]:
    return [f"{CDI_KIND}={card}" for card in (["all"] if is_wsl(info) else cards)]


def lists_cdi_devices(info: Mapping[str, Any], cards: Sequence[str]) -> bool:
    discovered = {device.get("ID") for device in info.get("DiscoveredDevices") or ()}
    return discovered.issuperset(cdi_names(info, cards))


def has_runtime(info: Mapping[str, Any]) -> bool:
    return "nvidia" in (info.get("Runtimes") or {})


def offered_method(info: Mapping[str, Any], cards: Sequence[str]) -> Method:
    """By what `docker info` lists. Device requests are never listed, so they come last."""
    if is_podman(info) or lists_cdi_devices(info, cards):
        return "CDI"
    return "the nvidia runtime" if has_runtime(info) else "a device request"


def chosen_method(info: Mapping[str, Any], cards: Sequence[str]) -> Method:
    """The forced way or else the offered one, unless this engine is known not to honour it."""
    method = forced_method() or offered_method(info, cards)
    if is_podman(info):
        require_usable_podman(info)
        if method != "CDI":
            raise UnavailableError(
                f"Podman's Docker API ignores {method}. Unset TORCHREPRO_CARD_METHOD to use CDI."
            )
    if method == "the nvidia runtime" and not has_runtime(info):
        raise UnavailableError(
            "TORCHREPRO_CARD_METHOD asks for the nvidia runtime, which the engine does not list. "
            f"Run {how_to_register_runtime(info)}."
        )
    return method


def require_usable_podman(info: Mapping[str, Any]) -> None:
    version = str(info.get("ServerVersion", ""))
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _PODMAN_WITH_CDI:
        raise UnavailableError(
            f"Podman {version} drops a request for GPUs from its Docker API without an error. "
            "Install Podman 5.4 or later, or Docker; or use --runner local or --gpu virtual."
        )


def how_to_register_runtime(info: Mapping[str, Any]) -> str:
    configure = "nvidia-ctk runtime configure --runtime=docker"
    if not is_rootless(info):
        return f"`sudo {configure} && sudo systemctl restart docker`"
    return (
        f"`{configure} --config=$HOME/.config/docker/daemon.json && systemctl --user restart "
        "docker && sudo nvidia-ctk config --set nvidia-container-cli.no-cgroups --in-place`"
    )


def for_engine(info: Mapping[str, Any], cards: Sequence[str]) -> dict[str, Any]:
    """Container settings that hand over exactly these cards, given by UUID, in this order."""
    # NCCL 2.24 to 2.26.2 allocate host memory by NUMA node, which would need CAP_SYS_NICE.
    environment = {"NCCL_CUMEM_HOST_ENABLE": "0", **visibility(cards, alone=not is_wsl(info))}
    method = chosen_method(info, cards)
    if method == "the nvidia runtime":
        environment["NVIDIA_VISIBLE_DEVICES"] = ",".join(cards)
        environment["NVIDIA_DRIVER_CAPABILITIES"] = ",".join(_DRIVER_CAPABILITIES)
        return {"runtime": "nvidia", "environment": environment}
    if method == "CDI":
        request = DeviceRequest(driver="cdi", device_ids=cdi_names(info, cards))
    else:
        # Else the toolkit would follow an image's own list, which in NVIDIA's is `all`.
        environment["NVIDIA_VISIBLE_DEVICES"] = ",".join(cards)
        request = DeviceRequest(
            device_ids=list(cards), capabilities=[["gpu", *_DRIVER_CAPABILITIES]]
        )
    return {"device_requests": [request], "environment": environment}


def explain_refusal(said: str) -> str | None:
    if not any(refusal in said for refusal in _REFUSALS):
        return None
    if 'driver "cdi"' in said:
        step = "CDI needs Docker 25 or later with its `cdi` feature on, or another method"
    elif "CDI device" in said:
        step = f"Install the NVIDIA Container Toolkit and run {WRITE_CDI_SPEC}"
    else:
        step = (
            "Install the NVIDIA Container Toolkit, run `nvidia-ctk runtime configure "
            "--runtime=docker` and restart Docker"
        )
    return (
        f"The Docker engine cannot hand GPUs to a container ({one_line(said)}). {step}; "
        "or use --runner local or --gpu virtual. `torchrepro doctor` lists what is missing."
    )
