"""Which runners and GPU modes work on this machine, found by trying them."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from torchrepro.errors import UnavailableError
from torchrepro.gpus.cards import chosen_cards
from torchrepro.gpus.modes import layer_folder
from torchrepro.runners.choice import docker_runner, local_runner
from torchrepro.runners.protocol import Job, Runner
from torchrepro.stacks.catalogue import releases
from torchrepro.stacks.host import find_host_python
from torchrepro.stacks.store import Store, total_size
from torchrepro.units import format_size

_SECONDS = 60


@dataclass(frozen=True)
class Check:
    name: str
    works: bool
    detail: str  # when it does not work, how to get it


def check_machine(store: Store) -> list[Check]:
    @cache
    def docker() -> Runner:
        return docker_runner(store)

    def container() -> str:
        machine = docker().run(Job(["uname", "-m"], {}), _SECONDS).decode().strip()
        if machine != "x86_64":
            raise UnavailableError(f"The base image is {machine}. Use a linux/amd64 one.")
        return "A locked-down linux/amd64 container ran."

    def local() -> str:
        local_runner()
        return "It is no sandbox, so your own scripts get it only with --runner local."

    def virtual() -> str:
        layer_folder()
        return "1 to 8 devices, with no card."

    def cards() -> str:
        found = chosen_cards(None)
        fitting = [
            release.version
            for release in releases()
            if release.architectures and found[0].can_run(release.architectures)
        ]
        span = f"torch {fitting[0]} to {fitting[-1]}" if fitting else "no release in the catalogue"
        names = ", ".join(card.name for card in found)
        return f"{names}; driver {found[0].driver}. There is code for it in {span}."

    def split() -> str:
        return f"One {chosen_cards(None)[0].name} as up to 8 devices."

    def cards_in_docker() -> str:
        job = Job(["nvidia-smi", "-L"], {}, cards=[chosen_cards(None)[0].uuid])
        docker().run(job, _SECONDS)
        return "A container saw the card."

    def host() -> str:
        found = find_host_python()
        return f"torch {found.torch} on Python {found.version}."

    def disk() -> str:
        store.require_space(0, "A stack")
        used, free = total_size(store.contents()), shutil.disk_usage(store.root).free
        return (
            f"{format_size(used)} of {format_size(store.limit)} used in {store.root}; "
            f"{format_size(free)} free."
        )

    attempts: dict[str, Callable[[], str]] = {
        "runner docker": container,
        "runner local": local,
        "gpu virtual": virtual,
        "gpu nvidia": cards,
        "gpu split": split,
        "cards in docker": cards_in_docker,
        "stack host": host,
        "store": disk,
    }
    checks = []
    for name, attempt in attempts.items():
        try:
            checks.append(Check(name, True, attempt()))
        except UnavailableError as error:
            checks.append(Check(name, False, str(error)))
    return checks
