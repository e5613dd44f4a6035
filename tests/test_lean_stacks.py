"""Lean stacks, on real wheels."""

import pytest
from conftest import Notes

from torchrepro.stacks.lean.layers import TorchLayers
from torchrepro.stacks.locks import torch_lock
from torchrepro.stacks.store import Store, total_size
from torchrepro.stacks.wheels import SPARE_FILES, wheels_layer

VERSIONS = "import torch\nprint(torch.backends.cudnn.version(), torch.cuda.nccl.version())\n"


def lean_layer(*made_of):
    return TorchLayers(*made_of).without(frozenset())


@pytest.mark.parametrize(
    ("torch", "versions"), [("2.8.0", "91002 (2, 27, 3)"), ("2.11.0", "91900 (2, 28, 9)")]
)
def test_stubs_give_the_real_versions_and_nothing_else(cli, torch, versions):
    script = cli.write("script.py", VERSIONS + "torch.cuda.nccl.unique_id()")
    result = cli.json("run", script, f"--torch={torch}", "--runner=local", "--gpu=none")
    assert versions in cli.observation()["output"]
    assert result["verdict"] == "inconclusive"
    assert "ncclGetUniqueId" in result["reason"]


@pytest.mark.torch_2
def test_the_profiler_and_torchvision_need_no_more_than_the_lean_stack(cli):
    text = """
        import torch, torchvision
        with torch.profiler.profile():
            print(torchvision.ops.nms(torch.ones(1, 4), torch.ones(1), 0.5))
    """
    args = ("--torch=2.8.0", "--runner=local", "--with=torchvision")
    assert cli.json("run", cli.write("script.py", text), *args)["verdict"] == "absent"
    assert '"lean":true' in (cli.folder / "reports/runs/script.evidence.jsonl").read_text()


def test_either_stack_is_made_from_the_other_with_no_download(tmp_path, monkeypatch):
    """With three small wheels of a real lock."""
    lock = {wheel.name: wheel for wheel in torch_lock("2.8.0")}
    kept, left_out = [lock["filelock"], lock["jinja2"]], lock["nvidia-nvjitlink-cu12"]
    store = Store(tmp_path, 10**9, Notes())
    lean, full = (
        make(store, "x", "3.12", [*kept, left_out]) for make in (lean_layer, wheels_layer)
    )

    with store.use(lean) as small:
        assert not (small / "site-packages/nvidia").exists()
    assert not store.has(full)
    store.limit = 1  # which must not cost the full layer its donor
    first = (small / "site-packages/jinja2/__init__.py").stat().st_ino
    with (small / "site-packages/jinja2/__init__.py").open(), store.use(full) as large:
        assert (large / "site-packages/jinja2/__init__.py").stat().st_ino == first
        assert (large / "site-packages/nvidia/nvjitlink").exists()
        store.prune(0)

    monkeypatch.setenv("UV_OFFLINE", "1")
    assert store.has(lean)
    with store.use(lean):
        assert total_size(store.contents()) == sum(wheel.size for wheel in kept)


def test_a_full_stack_gets_the_files_that_its_lean_donor_dropped(tmp_path):
    lock = {wheel.name: wheel for wheel in torch_lock("2.8.0")}
    wheels = [lock["nvidia-cuda-nvrtc-cu12"], lock["nvidia-nvjitlink-cu12"]]
    store = Store(tmp_path, 10**10, Notes())
    for make, count in ((lean_layer, 0), (wheels_layer, 2)):
        with store.use(make(store, "x", "3.12", wheels)) as folder:
            assert len([*(folder / "site-packages").glob(SPARE_FILES)]) == count
