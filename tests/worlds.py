"""Made-up releases, for the logic that decides what to run. No wheel is fetched and nothing runs."""

from contextlib import nullcontext
from types import SimpleNamespace

from records import raised

from torchrepro.evidence.records import LayerEvent, Observation
from torchrepro.probing.prober import Prober
from torchrepro.runners.local import LocalRunner
from torchrepro.settings import execution
from torchrepro.stacks.members import sources
from torchrepro.stacks.members.remote import NoRangesError

WORDS = "the sum of the parts is not the whole"
# A script that acts before its imports is not forked by `shrink`, so its trials are probes too.
SCRIPT = (
    "size = 2\nimport torch\ntotal = torch.ones(size).cuda().sum()\nassert total.item() == size\n"
)


def events(*kinds):
    return tuple(LayerEvent(kind=kind, detail="bug.py:4") for kind in kinds)


def passes(**seen):
    return Observation(exit_code=0, **seen)


def fails(error=f"RuntimeError: {WORDS}", place="bug.py:4", **seen):
    return Observation(exit_code=1, exception=raised(error, place), **seen)


def report(torch, said="", script=SCRIPT, error=f"RuntimeError: {WORDS}"):
    """A bug report, as markdown."""
    output = f"```\nTraceback (most recent call last):\n{error}\n```\n\n" if error else ""
    version = f"PyTorch version: {torch}\n" if torch else ""
    return f"# A bug\n\n{said}\n\n```python\n{script}```\n\n{output}{version}"


def _has_no_wheel(torch):
    raise NoRangesError("The release is made up.")


class World:
    """`behaviour` takes a probe, and gives its observation or raises."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.probes, self.behaviour = folder, [], None
        monkeypatch.chdir(folder)
        monkeypatch.setenv("TORCHREPRO_CACHE", str(folder / "store"))
        monkeypatch.setattr(sources, "address_of", _has_no_wheel)
        monkeypatch.setattr(execution, "choose_runner", lambda *_, **__: LocalRunner())
        monkeypatch.setattr(execution, "perform_here", self._perform)
        no_sources = SimpleNamespace(site_folders=[])
        monkeypatch.setattr(Prober, "stage", lambda *_: nullcontext(no_sources))

    def by_release(self, observations, otherwise=None):
        self.behaviour = lambda probe: observations.get(probe.stack.torch, otherwise or passes())

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return name

    @property
    def releases_run(self):
        return [probe.stack.torch for probe in self.probes]

    def _perform(self, store, runner, probe, *hooks):
        self.probes.append(probe)
        return probe.record_of(self.behaviour(probe))
