"""Which probes get the lean stack, and which the full one."""

import time
from dataclasses import replace

import pytest
from conftest import Notes

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import GpuInfo
from torchrepro.gpus.modes import GpuPlan, GpuRequest
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.probing.staging import needs_full_stack
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.runners.local import LocalRunner
from torchrepro.stacks.catalogue import find_release, releases_between
from torchrepro.stacks.concurrent_steps import side_by_side
from torchrepro.stacks.lean import code
from torchrepro.stacks.lean.library import Export, shared_library
from torchrepro.stacks.lean.needs import needs_of_packages
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import resolve
from torchrepro.stacks.store import Layer, Store

SPEC = StackSpec(find_release("2.8.0"))


@pytest.fixture
def empty(tmp_path):
    return Store(tmp_path / "store", 10**11, Notes())


def planned(store, text="import torch", spec=SPEC):
    script = Reproducer("x.py", (), {"x.py": text.encode()}, frozenset())
    return Prober(store, LocalRunner()).plan(Request(script, spec, GpuRequest()))


def test_every_release_with_nvidias_wheels_is_lean_and_a_part_of_its_full_stack(empty):
    assert not resolve(StackSpec(find_release("1.12.1")), empty).info.lean
    for release in releases_between("1.13.0", None):
        lean, full = (resolve(StackSpec(release, full=each), empty) for each in (False, True))
        assert (lean.info.lean, full.info.lean) == (True, False)
        assert {part.partition(":")[0] for part in lean.sites[0].parts} < {*full.sites[0].parts}
        assert sum(lean.sites[0].parts.values()) < 0.65 * sum(full.sites[0].parts.values())


def test_the_full_layer_has_the_name_that_it_has_in_released_stores(empty):
    assert resolve(replace(SPEC, full=True), empty).sites[0].name == "wheels-b2932ce94fd87bc1"


def test_the_key_and_the_record_say_which(empty):
    lean, full = planned(empty), planned(empty, spec=replace(SPEC, full=True))
    assert lean.digest != full.digest
    assert lean.setup.model_dump()["stack"]["lean"] is True
    assert "lean" not in full.setup.model_dump()["stack"]


@pytest.mark.parametrize(
    ("mode", "lean"), [("none", True), ("virtual", True), ("nvidia", False), ("split", False)]
)
def test_real_cards_get_the_full_stack(empty, mode, lean):
    assert needs_full_stack(resolve(SPEC, empty), GpuPlan(GpuInfo(mode=mode))) != lean


@pytest.mark.parametrize(
    ("text", "lean"),
    [
        ("torch.backends.cudnn.benchmark = True; init_process_group('nccl')", True),
        ("os.system('nvidia-smi')", True),
        ("# nvidia-cudnn-cu12==9.10.2.21, and frame #3 in libcublas.so.12", True),
        ("ctypes.CDLL('libcublasLt.so.12')", False),
        ("import nvidia.cudnn.lib", False),
        ("from nvidia import cublas", False),
        ("importlib.metadata.version('nvidia-nccl-cu12')", False),
        ("from cuda.bindings import nvjitlink", False),
    ],
)
def test_a_script_that_names_a_library_gets_the_full_stack(empty, text, lean):
    probe = planned(empty, text)
    assert probe.stack.lean == lean
    assert resolve(probe.recipe, empty).info == probe.stack


def test_asking_for_a_wheel_that_is_left_out_gives_the_full_stack(empty):
    assert not resolve(replace(SPEC, extras=("nvidia-cudnn-cu12",)), empty).info.lean
    assert resolve(replace(SPEC, extras=("numpy",)), empty).info.lean


def package(name, content):
    def build(site):
        path = site.target / "site-packages" / name
        path.parent.mkdir(parents=True)
        path.write_bytes(content)

    return Layer("package", "package", {"package": 1}, build)


def library_naming(text):
    return shared_library("a.so", [Export(text, "", code.returning(0))])


@pytest.mark.parametrize(
    ("name", "content", "full"),
    [
        ("a.dist-info/METADATA", b"Name: a\nRequires-Dist: torch\n\nUses nvidia-cublas", False),
        ("a.dist-info/METADATA", b"Name: a\nRequires-Dist: nvidia-ml-py\n", False),
        ("a.dist-info/METADATA", b"Name: a\nRequires-Dist: nvidia_nccl_cu12 (>=2)\n", True),
        ("a.dist-info/METADATA", b"Name: a\nRequires-Dist: cuda-toolkit[cufft]\n", True),
        ("a.dist-info/METADATA", b"Name: nvidia-cudnn-cu12\n", True),
        ("a/_C.so", library_naming("libcudart.so.12"), False),
        ("a/_C.so", library_naming("libcusparse.so.12"), True),
        ("a/_C.so", b"", False),
        ("a/load.py", b"CDLL('libnccl.so.2')", True),
    ],
    ids=range(9),
)
def test_a_package_is_judged_by_its_metadata_and_its_files(empty, name, content, full):
    layer = package(name, content)
    with pytest.raises(UnavailableError):
        needs_of_packages(layer, empty, lambda: None, offline=True)
    assert bool(needs_of_packages(layer, empty, lambda: None, offline=False).full_stack) == full
    empty.prune(0)
    assert bool(needs_of_packages(layer, empty, lambda: None, offline=True).full_stack) == full


@pytest.mark.parametrize("order", [1, -1])
def test_when_one_step_of_an_install_fails_the_other_stops(order):
    def endless(tick):
        while True:
            tick()
            time.sleep(0.01)

    def failing(tick):
        raise UnavailableError("no network")

    with pytest.raises(UnavailableError, match="no network"):
        side_by_side(*[endless, failing][::order], lambda: None)
