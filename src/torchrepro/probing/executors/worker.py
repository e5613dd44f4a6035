"""What runs on a cluster's worker, with that machine's own store, engine and cards."""

from contextlib import suppress
from dataclasses import dataclass, replace

from torchrepro.errors import TorchreproError, UnavailableError
from torchrepro.evidence.records import Container, Cpu, RunnerName
from torchrepro.gpus.cards import Card, chosen_cards
from torchrepro.native import GPU_LAYER
from torchrepro.probing.cpu import this_cpu
from torchrepro.probing.executors.slots import shared_slots
from torchrepro.probing.executors.this_machine import perform_here
from torchrepro.probing.probe import Probe, inside_version
from torchrepro.progress import Progress
from torchrepro.runners.choice import choose_runner
from torchrepro.runners.protocol import ContainerRunner
from torchrepro.stacks.store import Store


@dataclass(frozen=True)
class Machine:
    version: str
    container: Container | None  # as it would be for a probe with cards
    memory: int | None
    cards: tuple[Card, ...]
    cpu: Cpu

    def fitted(self, probe: Probe) -> Probe | None:
        """The probe as it would run here; None if the cards that it was planned for are not."""
        cards: list[Card] = []
        for name in probe.gpu.cards:
            alike = (c for c in self.cards if (c.name, c.driver) == (name, probe.gpu.driver))
            cards += [each for each in alike if each not in cards][:1]
        if len(cards) < len(probe.gpu.cards):
            return None
        container = self.container
        if container and not cards:
            container = container.model_copy(update={"cards_through": ""})
        return replace(
            probe,
            container=container,
            cpu=self.cpu,
            limits=probe.limits.model_copy(update={"memory": self.memory}),
            card_ids=tuple(each.uuid for each in cards),
        )


def version() -> str:
    """Of all that decides what a probe sees."""
    return f"{inside_version()}-{GPU_LAYER.version}"


async def describe(runner: RunnerName, image: str | None) -> Machine | str:
    """Or why it can run no probe. Making the base image must not stall the worker's heartbeat."""
    import asyncio

    try:
        return await asyncio.to_thread(_this_machine, runner, image)
    except TorchreproError as error:
        return str(error)


def has_torch(sha256: str) -> bool:
    """All of that wheel, or a piece of it."""
    return any(e.startswith(sha256) for e in Store.from_environment(Progress()).stored_parts())


def perform(planned: bytes, image: str | None, senders_version: str) -> str:
    """Returns the record as JSON."""
    from distributed import get_worker

    store, probe = Store.from_environment(Progress()), Probe.from_json(planned)
    machine = _this_machine(probe.runner, image)
    if machine.version != senders_version or (fitted := machine.fitted(probe)) is None:
        raise UnavailableError("The worker no longer has what the probe needs. Run it again.")
    runner = choose_runner(probe.runner, store, trusted=False, image=image)
    slots = shared_slots(get_worker().state.nthreads)
    with slots.turn_of(slots.join_the_queue(fitted), lambda: None):
        return perform_here(store, runner, fitted).model_dump_json()


def _this_machine(name: RunnerName, image: str | None) -> Machine:
    runner = choose_runner(name, Store.from_environment(Progress()), trusted=False, image=image)
    cards: list[Card] = []
    with suppress(UnavailableError):
        cards = chosen_cards(None)
    if not isinstance(runner, ContainerRunner):
        return Machine(version(), None, None, tuple(cards), this_cpu())
    try:
        through = runner.card_method([each.uuid for each in cards])
    except UnavailableError:  # its engine cannot hand them over
        through, cards = "", []
    container = Container(
        image=runner.image, image_id=runner.id_of(runner.image), cards_through=through
    )
    memory = runner.memory if runner.enforces_limits else None
    return Machine(version(), container, memory, tuple(cards), this_cpu())
