"""Which runners and GPU modes work on this machine, found by trying them."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from torchrepro.doctor import gpu_host
from torchrepro.errors import UnavailableError
from torchrepro.gpus.cards import chosen_cards
from torchrepro.gpus.modes import layer_folder
from torchrepro.runners.choice import docker_runner, local_runner
from torchrepro.runners.protocol import WITHOUT_LIMITS, Job
from torchrepro.stacks.catalogue import releases
from torchrepro.stacks.sources.host import find_host_python
from torchrepro.stacks.store import Store, total_size
from torchrepro.text import count_of
from torchrepro.units import format_size

if TYPE_CHECKING:
    from torchrepro.runners.container import DockerRunner

_SECONDS = 60


@dataclass(frozen=True)
class Check:
    name: str
    works: bool
    detail: str  # when it does not work, how to get it


def check_machine(store: Store) -> list[Check]:
    @cache
    def docker() -> "DockerRunner":
        return docker_runner(store)

    def container() -> str:
        machine = docker().run(Job(["uname", "-m"], {}), _SECONDS).decode().strip()
        if machine != "x86_64":
            raise UnavailableError(f"The base image is {machine}. Use a linux/amd64 one.")
        unlimited = "" if docker().enforces_limits else f" {WITHOUT_LIMITS}"
        return f"A locked-down linux/amd64 container ran.{unlimited}"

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
        card = [chosen_cards(None)[0].uuid]
        if (
            card[0]
            not in docker().run(Job(["nvidia-smi", "-L"], {}, cards=card), _SECONDS).decode()
        ):
            raise UnavailableError(
                "A container started but did not see the card. Try another way of asking for it: "
                "set TORCHREPRO_CARD_METHOD to cdi, runtime or request."
            )
        return f"A container saw the card, by the method `{docker().card_method(card)}`."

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

    return [
        _check("runner docker", container),
        _check("runner local", local),
        _check("gpu virtual", virtual),
        _check("gpu nvidia", cards),
        _check("gpu split", split),
        *_gpu_host_checks(_check("cards in docker", cards_in_docker)),
        _check("stack host", host),
        _check("store", disk),
    ]


def check_hashes(store: Store) -> Check:
    changes = store.verify()
    if changed := [f"in {title}, {change}" for title, change in changes.items() if change]:
        step = "Each is installed again when it is next needed; repeat its runs with --fresh."
        return Check("store hashes", False, f"Changed: {'; '.join(changed)}. {step}")
    return Check("store hashes", True, f"{count_of(len(changes), 'layer')} read, and none changed.")


def _gpu_host_checks(trial: Check) -> list[Check]:
    """The steps to a card in a container, in the order in which to take them, and the trial."""
    info = cache(gpu_host.engine_info)
    driver = _check("gpu driver", gpu_host.check_driver)
    engine = _check("gpu engine", lambda: gpu_host.check_engine(info()))

    def registration() -> str:
        if not engine.works:
            raise UnavailableError("It needs the engine first; then run doctor again.")
        return gpu_host.check_registration(info())

    toolkit = _check("gpu toolkit", gpu_host.check_toolkit)
    steps = [driver, engine, toolkit, _check("gpu runtime", registration)]
    if trial.works:  # as under Docker Desktop, whose toolkit is out of our sight
        excused = "Not needed here: a container saw the card."
        return [*(step if step.works else Check(step.name, True, excused) for step in steps), trial]
    if missing := [step.name for step in steps if not step.works]:
        trial = Check(trial.name, False, f"It needs, in this order: {', '.join(missing)}.")
    return [*steps, trial]


def _check(name: str, attempt: Callable[[], str]) -> Check:
    try:
        return Check(name, True, attempt())
    except UnavailableError as error:
        return Check(name, False, str(error))
