"""Virtual GPUs that compute: what they can now decide, and what they must not."""

from functools import partial

import pytest

pytestmark = pytest.mark.usefixtures("engine")

RESUMED_TRAINING = """
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"

    def fresh():
        net = torch.nn.Linear(6, 3).to(device)
        return net, torch.optim.Adam(net.parameters())

    def step(net, adam, scaler=torch.cuda.amp.GradScaler(init_scale=8)):
        adam.zero_grad()
        with torch.cuda.amp.autocast():
            scores = net(torch.rand(4, 6, device=device))
            loss = torch.nn.functional.cross_entropy(scores, scores.argmin(1))
        scaler.scale(loss).backward()
        scaler.step(adam)
        scaler.update()
        print(loss.item())

    net, adam = fresh()
    step(net, adam)
    torch.save(adam.state_dict(), "adam.pt")
    net, adam = fresh()
    adam.load_state_dict(torch.load("adam.pt", map_location=device))
    step(net, adam)
"""
BFLOAT_ROWS = """
    import torch

    with torch.autocast("cuda", torch.bfloat16):
        grid = torch.rand(5, 2, device="cuda").bfloat16().requires_grad_()
        chosen = torch.tensor([[0, 3]], device="cuda")
        grid.index_put([chosen], grid.new_ones(1)).sum().backward()
        print(grid.grad)
"""
RANKS = """
    # torchrun --nproc-per-node 2 script.py
    import copy, labtools, os, torch
    import torch.distributed as dist
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

    rank = int(os.environ["RANK"])
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl")
    torch.manual_seed(0)
    start = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.Tanh(), torch.nn.Linear(6, 2))
    batch = torch.randn(8, 4)

    def trained(net, rows, probe):
        sgd = torch.optim.SGD(net.parameters(), 0.3)
        for _ in range(3):
            sgd.zero_grad()
            net(rows).square().mean().backward()
            sgd.step()
        return net(probe).detach().cpu()

    wanted = trained(copy.deepcopy(start), batch, batch)
    for wrap in torch.nn.parallel.DistributedDataParallel, FullyShardedDataParallel, fully_shard:
        got = trained(wrap(copy.deepcopy(start).cuda()), batch.chunk(2)[rank].cuda(), batch.cuda())
        labtools.fact(f"{wrap.__name__} {rank}", (got - wanted).abs().max().item())
    dist.destroy_process_group()
"""


def run(cli, text, *flags, torch="1.12.0"):
    return cli.json("run", cli.write("script.py", text), f"--torch={torch}", *flags)


def on_a_gpu(cli, text, *flags, **how):
    return run(cli, "import torch\n" + text, "--gpus=1", "--gpu=virtual", *flags, **how)


@pytest.mark.parametrize(
    ("text", "words", "torch", "verdict"),
    [
        (RESUMED_TRAINING, "state_steps should not be CUDA", "1.12.0", "reproduced"),
        (RESUMED_TRAINING, "state_steps should not be CUDA", "1.12.1", "absent"),
        (BFLOAT_ROWS, "Unexpected floating ScalarType", "2.0.0", "reproduced"),
        (BFLOAT_ROWS, "Unexpected floating ScalarType", "2.8.0", "absent"),
    ],
    ids=["adam bad", "adam good", "index_put bad", "index_put good"],
)
def test_a_script_that_reads_values_needs_no_flag(cli, text, words, torch, verdict):
    result = run(cli, text, f"--match={words}", torch=torch)
    assert (result["verdict"], result["gpu"]) == (verdict, "virtual"), result["reason"]
    report = (cli.folder / "reports/runs/script.md").read_text()
    assert "came from CPU kernels" in report
    assert "torchrepro_compute" not in report


def test_a_wrong_value_from_host_code_shows_and_is_cleared(cli):
    """A release's number stands in for Python code that scales wrongly."""
    text = "assert (torch.ones(4).cuda() * 2).sum().item() == 8 + (torch.__version__ < '1.12.1')"
    passing = partial(on_a_gpu, cli, text, "--match=AssertionError", torch="1.12.1")
    assert "checks values (script.py:2)" in passing()["reason"]
    assert on_a_gpu(cli, text, "--match=AssertionError")["verdict"] == "reproduced"
    assert passing()["verdict"] == "absent"


def test_a_fault_of_the_cpus_vector_instructions_is_not_shown_as_the_cards(cli):
    text = "assert not torch.tensor([3e20 + 3e20j] * 64).cuda().abs().isinf().any(), 'too large'"
    assert on_a_gpu(cli, text, "--match=too large")["doubt"] == "cpu_values"
    assert (
        run(cli, "import torch\n" + text.replace(".cuda()", ""), "--match=too large")["exit"] == 1
    )


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (
            "print('wrong' if torch.ones(2).cuda().prod().item() != 1 else 'fine')",
            ["--match=wrong"],
        ),
        ("print('best', torch.ones(2).cuda().argmax().item())", ["--match=best 7"]),
        (
            "torch.manual_seed(0)\nassert abs(torch.rand(1, device='cuda') - 0.1234) < 1e-4",
            ["--match=AssertionError"],
        ),
        ("torch.ones(2).cuda().prod()", ["--match=nvrtc: error: invalid value"]),
        ("torch.ones(2).cuda().prod()", ["--match=SIGSEGV"]),
        ("torch.ones(2).cuda().prod()", ["--symptom=hang", "--timeout=60"]),
        ("print(torch.ones(2).cuda().prod().shape)", ["--good=1.12.1"]),
    ],
    ids=[
        "its own words",
        "a printed figure",
        "a card's draw",
        "nvrtc",
        "a crash",
        "a hang",
        "a slowdown",
    ],
)
def test_what_only_a_card_could_tell_gets_no_verdict(cli, text, flags):
    result = on_a_gpu(cli, text, *flags)
    assert result["doubt"] in ("blind_spot", "cpu_values"), result["reason"]


@pytest.mark.parametrize("torch", ["1.12.0", "2.8.0"])
def test_an_index_out_of_range_is_the_cpu_kernels_refusal(cli, torch):
    text = "torch.nn.Embedding(3, 2).cuda()(torch.tensor([7]).cuda())"
    result = on_a_gpu(cli, text, "--match=out of range", torch=torch)
    assert result["verdict"] == "inconclusive"
    assert "the CPU kernel refused" in result["reason"]
    assert "at script.py:2" in result["reason"]
    assert "a card would raise a device-side assert" in result["reason"]


def test_computing_can_be_turned_off_and_that_is_in_the_key(cli):
    text = "print(torch.ones(4).cuda().sum().item())"
    assert "computed on the CPU" in on_a_gpu(cli, text)["reason"]
    assert cli.observation()["output"] == "4.0\n"
    skipped = on_a_gpu(cli, text, "--no-compute")
    assert (skipped["verdict"], skipped["reused"]) == ("inconclusive", False)
    assert on_a_gpu(cli, text, "--no-compute", "--ignore-values")["verdict"] == "absent"


def test_a_tensor_too_large_for_the_host_is_unknown_and_takes_no_memory(cli):
    text = "ballast = torch.ones(3 << 30, device='cuda')\nprint(ballast[:2].sum().item())"
    result = on_a_gpu(cli, text)
    assert result["verdict"] == "inconclusive"
    assert "no room for it; raise TORCHREPRO_MEMORY" in result["reason"]
    assert cli.observation()["resources"]["peak_memory"] < 2 << 30


def test_a_crash_in_a_cpu_kernel_is_not_the_bug(cli):
    # No known input crashes a kernel on every release, so a recipe is made to.
    text = """
import ctypes
from torchrepro_compute.recipes import recipe
recipe("tanh")(lambda self: ctypes.string_at(0))
torch.ones(2).cuda().tanh()
"""
    result = on_a_gpu(cli, text, "--match=SIGSEGV")
    assert result["verdict"] == "inconclusive"
    assert "redone on the CPU" in result["reason"]


@pytest.mark.torch_2
def test_ddp_and_fsdp_train_as_one_cpu_process_does(cli):
    result = run(cli, RANKS, torch="2.8.0")
    differences = {name: value for name, value in result["facts"].items() if name[-1].isdigit()}
    assert len(differences) == 6, result["reason"]
    assert max(differences.values()) < 1e-6


def test_a_comparison_can_vary_the_clocks_of_a_script_that_computes(cli):
    text = "print(torch.ones(2).cuda().sum().item() + (torch.__version__ < '1.12.1'))"
    result = on_a_gpu(cli, text, "--good=1.12.1", "--timeout=60")
    assert (result["verdict"], result["symptom"]) == ("reproduced", "output")


def test_the_cards_capability_can_be_chosen(cli):
    on_a_gpu(cli, "print(torch.cuda.get_device_capability())", "--capability=sm_75")
    assert "(7, 5)" in cli.observation()["output"]


@pytest.mark.parametrize("flags", [["--capability=8.5"], ["--capability=9.0", "--gpu=nvidia"]])
def test_a_capability_that_cannot_be_had_is_refused(cli, flags):
    done = cli("run", cli.write("script.py", "import torch"), "--gpus=1", *flags)
    assert done.returncode == 2
    assert "capability" in done.stderr


@pytest.mark.parametrize("torch", ["1.12.0", "2.11.0"])
def test_the_profiler_runs_without_the_cards_activities(cli, torch):
    text = "with torch.profiler.profile() as p: torch.ones(2).cuda().sum()\nprint(p.key_averages())"
    assert on_a_gpu(cli, text, torch=torch)["verdict"] == "absent"
    assert "aten::sum" in cli.observation()["output"]
