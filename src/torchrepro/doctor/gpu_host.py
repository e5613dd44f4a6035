"""What a host needs before a container can have its cards, and the command that supplies each."""

import platform
import shutil
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from torchrepro.errors import UnavailableError
from torchrepro.gpus.cards import chosen_cards, installed_cards, minimum_driver
from torchrepro.processes import run_helper
from torchrepro.runners.choice import require_docker_sdk
from torchrepro.stacks.catalogue import releases

_TOOLKIT_PROGRAMS = ("nvidia-ctk", "nvidia-container-runtime-hook", "nvidia-container-runtime")
_TOOLKIT_GUIDE = (
    "https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/install-guide.html"
)


def check_driver() -> str:
    try:
        card = installed_cards()[0]
    except UnavailableError as error:
        raise UnavailableError(f"{error} {_how_to_get_driver()}") from None
    allowed = [release for release in releases() if card.has_driver_for(release.cuda)]
    newest = releases()[-1]
    if newest in allowed:
        return f"Driver {card.driver} allows every torch up to {newest.version}, the newest."
    return (
        f"Driver {card.driver} allows torch up to {allowed[-1].version}; {newest.version} needs "
        f"{minimum_driver(newest.cuda)} or later. {_how_to_get_driver()}"
    )


def engine_info() -> Mapping[str, Any]:
    require_docker_sdk()
    from torchrepro.runners import engine

    try:
        client = engine.connect()
    except UnavailableError as error:
        if shutil.which("docker") or shutil.which("podman"):
            raise
        package = "docker.io" if "debian" in _distributions() else "docker-ce"
        source = "" if package == "docker.io" else ", from Docker's repository"
        raise UnavailableError(f"{error} To install it: {_install(package)}{source}.") from None
    with closing(client), engine.engine_errors("describing itself"):
        return dict(client.info())


def check_engine(info: Mapping[str, Any]) -> str:
    from torchrepro.runners import card_requests

    if card_requests.is_podman(info):
        card_requests.require_usable_podman(info)
    return f"{'Podman' if card_requests.is_podman(info) else 'Docker'} {info['ServerVersion']}."


def check_toolkit() -> str:
    if not any(map(shutil.which, _TOOLKIT_PROGRAMS)):
        raise UnavailableError(
            f"The NVIDIA Container Toolkit is missing. Add its repository as {_TOOLKIT_GUIDE} "
            f"shows, then run {_install('nvidia-container-toolkit')}."
        )
    return "The NVIDIA Container Toolkit is installed."


def check_registration(info: Mapping[str, Any]) -> str:
    from torchrepro.runners import card_requests

    cards = ["all"]  # every generated spec has it, so this needs no driver
    with suppress(UnavailableError):
        cards = [card.uuid for card in chosen_cards(None)]
    method = card_requests.forced_method() or card_requests.offered_method(info, cards)
    if method == "CDI":
        names = {f"{card_requests.CDI_KIND}={card}" for card in cards}
        if card_requests.lists_cdi_devices(info, cards) or names <= _cdi_names():
            return "A CDI spec names the cards."
        raise UnavailableError(f"No CDI spec names the cards. Run {card_requests.WRITE_CDI_SPEC}.")
    if card_requests.has_runtime(info):
        return "The engine has the nvidia runtime."
    raise UnavailableError(
        f"The engine has no nvidia runtime. Run {card_requests.how_to_register_runtime(info)}."
    )


def _cdi_names() -> set[str]:
    if not shutil.which("nvidia-ctk"):
        return set()
    return set(run_helper(["nvidia-ctk", "cdi", "list"]).stdout.split())


def _distributions() -> list[str]:
    """This one, and those that it derives from."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return []
    return [release["ID"], *release.get("ID_LIKE", "").split()]


def _install(package: str) -> str:
    family = _distributions()
    manager = "apt-get" if "debian" in family else "zypper" if "suse" in family else "dnf"
    return f"`sudo {manager} install {package}`"


def _how_to_get_driver() -> str:
    if "microsoft" in platform.release().lower():
        return "Under WSL, install the driver in Windows and none in Linux."
    if "ubuntu" in _distributions():
        return "Run `sudo ubuntu-drivers install` and restart."
    return f"Add NVIDIA's CUDA repository, run {_install('cuda-drivers')} and restart."
