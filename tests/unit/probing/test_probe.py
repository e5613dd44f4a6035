"""The probe as a value, and the protocols around it."""

import dataclasses
import pickle
from pathlib import Path

import pytest
from conftest import Notes

from torchrepro.evidence.records import Container, GpuInfo, Limits, Toolchain
from torchrepro.evidence.storage import Evidence
from torchrepro.gpus.modes import GpuRequest
from torchrepro.probing.probe import Probe
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.reproducers import kinds
from torchrepro.reproducers.reproducer import Invocation, Mount, Reproducer
from torchrepro.reproducers.script import runnable
from torchrepro.runners.local import LocalRunner
from torchrepro.stacks.catalogue import find_release
from torchrepro.stacks.overlays import overlay_of
from torchrepro.stacks.sources.image import ImageSource
from torchrepro.stacks.sources.index import IndexSource
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.store import Store

SCRIPT = Reproducer("x.py", ("a",), {"x.py": b"pass", "data": b"\xff"}, frozenset({"torch"}))
STACK = StackSpec(find_release("1.4"), overlays=(overlay_of("changed", {"torch/a.py": "b"}),))
REQUEST = Request(SCRIPT, STACK, GpuRequest())


@pytest.fixture
def prober(tmp_path):
    store = Store(tmp_path / "store", 0, Notes())
    return Prober(store, LocalRunner(), Evidence(tmp_path / "x.evidence.jsonl", Notes()))


def test_every_field_that_can_change_a_run_changes_the_key(prober):
    probe = prober.plan(REQUEST)
    of_the_script = {
        "name": "y.py",
        "args": ("b",),
        "files": {"x.py": b"pass"},
        "imports": frozenset(),
        "env": {"A": "1"},
        "mounts": (Mount(Path("/data"), (), "0"),),
        "launcher": ("-m", "pytest"),
        "targets": ("tests",),
        "import_paths": (".",),
        "inferred": {"a": "b"},
    }
    of_the_probe = {
        "reproducer": dataclasses.replace(SCRIPT, env={"A": "2"}),
        "stack": probe.stack.model_copy(update={"lock": "other"}),
        "gpu": GpuInfo(mode="virtual", count=1),
        "runner": "docker",
        "limits": Limits(seconds=probe.limits.seconds, memory=1),
        "requirements": ("six",),
        "container": Container(image="a", image_id="b"),
        "models": ("a@b",),
        "toolchain": Toolchain(origin="lock", compiler="gcc"),
        "attempt": 1,
        "traced": True,
        "inside": "other",
        "cpu": probe.cpu.model_copy(update={"instructions": "sse4_2"}),
        "control": "on the CPU",
        "witnessed": False,
        "respells_rank": False,
    }
    for kind, changes in ((Reproducer, of_the_script), (Probe, of_the_probe)):
        assert {each.name for each in dataclasses.fields(kind) if each.compare} == changes.keys()
    scripts = [dataclasses.replace(SCRIPT, **{k: v}) for k, v in of_the_script.items()]
    others = [dataclasses.replace(probe, reproducer=script) for script in scripts]
    others += [dataclasses.replace(probe, **{k: v}) for k, v in of_the_probe.items()]
    assert len({each.digest for each in [probe, *others]}) == len(others) + 1


@pytest.mark.parametrize(
    "torch", [STACK.torch, None, Path("/a.whl"), ImageSource("a:b"), IndexSource("file:", "2.4")]
)
def test_a_probe_survives_serialization(prober, torch):
    probe = dataclasses.replace(
        prober.plan(REQUEST), recipe=dataclasses.replace(STACK, torch=torch)
    )
    for copy in (Probe.from_json(probe.to_json()), pickle.loads(pickle.dumps(probe))):
        assert (copy, copy.digest, copy.recipe) == (probe, probe.digest, probe.recipe)


def test_a_variables_value_is_not_published(prober):
    script = dataclasses.replace(SCRIPT, env={"TOKEN": "a secret"})
    published = prober.plan(dataclasses.replace(REQUEST, script=script)).setup.model_dump_json()
    assert "TOKEN" in published and "a secret" not in published


def test_another_kind_of_reproducer_needs_only_to_be_listed(tmp_path, monkeypatch):
    class Shouted:
        def accepts(self, path):
            return path.suffix == ".loud"

        def load(self, path, invocation):
            return runnable(path, path.read_bytes().lower(), invocation)

    monkeypatch.setattr(kinds, "KINDS", [Shouted(), *kinds.KINDS])
    (tmp_path / "x.loud").write_text("IMPORT HELPER")
    (tmp_path / "helper.py").write_text("import torch")
    loaded = kinds.load_reproducer(tmp_path / "x.loud", Invocation())
    assert ([*loaded.files], loaded.imports) == (["x.loud", "helper.py"], {"torch"})
