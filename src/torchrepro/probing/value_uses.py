"""Events that the GPU layer cannot log itself: what the script's text does with what it read."""

from collections.abc import Iterator

from torchrepro.evidence.records import LayerEvent, Observation
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.source.time_uses import uses_of_times
from torchrepro.source.value_checks import first_value_check
from torchrepro.verdicts.values import details, event


def with_its_uses_of_values(seen: Observation, script: Reproducer) -> Observation:
    names = (name for name in dict.fromkeys([script.name, *seen.ran]) if name in script.files)
    sources = {name: script.files[name] for name in names}
    added = [*_value_check(seen, sources), *_time_uses(seen, sources)]
    return seen.model_copy(update={"events": (*seen.events, *added)}) if added else seen


def _value_check(seen: Observation, sources: dict[str, bytes]) -> Iterator[LayerEvent]:
    for name, source in sources.items() if event(seen, "read") else ():
        if line := first_value_check(source):
            yield LayerEvent(kind="checked", detail=f"{name}:{line}")
            return


def _time_uses(seen: Observation, sources: dict[str, bytes]) -> Iterator[LayerEvent]:
    places = (each.removeprefix("./").rpartition(":") for each in details(seen, "timed"))
    read_at = [(file, int(line)) for file, _, line in places if line.isdecimal()]
    if "" in details(seen, "timed"):  # in a thread or a process with none of the script's code
        yield LayerEvent(kind="paced", detail="a library's work")
    for use in uses_of_times(sources, read_at) if read_at else ():
        place = f"{use.file}:{use.line}"
        if use.words is None:
            yield LayerEvent(kind="paced", detail=place)
        else:
            yield LayerEvent(kind="worded", detail="\n".join([place, *use.words]))
