"""A store that starts empty gets each part of a stack only once a run needs it."""

import json
import shutil

import pytest
from conftest import Notes

from torchrepro.errors import UnavailableError
from torchrepro.stacks.catalogue import find_release
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import resolve
from torchrepro.stacks.store import Store

TRAINS = """
    import torch
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 3), torch.nn.BatchNorm2d(2), torch.nn.Tanh())
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(3):
        (loss := model(torch.randn(2, 1, 5, 5)).pow(2).sum()).backward()
        optimizer.step()
    print(loss.item().hex(), torch.accelerator.current_accelerator())
"""
# Neither names what it needs, and both would hide a failure.
TRIES_CUDA = """
    import torch
    try:
        torch.ones(1).to("cu" + "da")
    except RuntimeError as error:
        print(error)
"""
ASKS_DYNAMO = """
    import torch._dynamo.utils
    print(torch._dynamo.utils.is_compile_supported(torch.ones(1).cuda().device.type))
"""


@pytest.mark.torch_2
def test_each_part_comes_when_a_run_nears_it_and_changes_no_result(cli, engine, monkeypatch):
    store = Store(cli.folder / "store", 10**11, Notes())
    monkeypatch.setenv("TORCHREPRO_CACHE", str(store.root))

    def run(text, *args):
        result = cli.json("run", cli.write("script.py", text), "--torch=2.8.0", "--fresh", *args)
        seen = cli.observation()
        return seen["output"], seen.get("unfetched", []), "run again" in result["stderr"]

    try:
        on_slim, *rest = run(TRAINS, "--gpus=0")
        assert rest == [["cuda", "nvrtc", "triton"], False]
        assert sum(path.stat().st_blocks for path in store.root.rglob("*")) * 512 < 1.2e9

        with_other_numpy = run(TRAINS, "--gpus=0", "--with=numpy==2.2.3")
        assert with_other_numpy == (on_slim, ["cuda", "nvrtc", "triton"], False)

        said, *rest = run(TRIES_CUDA, "--gpus=0")
        assert "Found no NVIDIA driver" in said
        assert rest == [["nvrtc", "triton"], True]
        libraries = store.root.glob("layers/wheels-lean-*/site-packages/torch/lib/libtorch_cuda.so")
        state = next(libraries).stat()
        assert state.st_blocks * 512 < state.st_size / 5

        compiled_at_run_time = "import torch\nprint(torch.ones(1, device='cuda').lgamma().item())"
        assert run(compiled_at_run_time, "--gpu=virtual") == ("0.0\n", ["triton"], True)
        assert run(ASKS_DYNAMO, "--gpu=virtual") == ("True\n", [], True)
        assert run(TRAINS, "--gpus=0") == (on_slim, [], False)

        evidence = (cli.folder / "reports/runs/script.evidence.jsonl").read_text().splitlines()
        stacks = [json.loads(line)["setup"]["stack"] for line in evidence]
        assert len({each["lock"] for each in stacks if not each.get("extras")}) == 1
        assert not any(store.verify().values())

        # The machine code is not there to be linked into a stack for real cards.
        monkeypatch.setenv("UV_OFFLINE", "1")
        full = resolve(StackSpec(find_release("2.8.0"), full=True), store)
        assert full.info.torch_sha256 not in store.stored_parts()
        with pytest.raises(UnavailableError), store.use(full.sites[0]):
            pass
    finally:
        shutil.rmtree(store.root)
