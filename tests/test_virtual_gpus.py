"""The virtual GPU layer under real wheels."""

import json
import re
import shutil
import subprocess

import pytest
from conftest import ROOT
from packaging.version import Version

from torchrepro.gpus.modes import layer_folder

CONFORMANCE = ROOT / "scripts/conformance/conformance.py"


def on_gpus(cli, text, *args, count=2):
    return cli.probe("import torch\n" + text, f"--gpus={count}", "--gpu=virtual", *args)


def on_release(cli, torch, text, count):
    script = cli.write("script.py", "import os\nimport torch\n" + text)
    flags = [f"--torch={torch}", f"--gpus={count}", "--gpu=virtual", "--runner=local"]
    return cli.json("run", script, *flags, "--ignore-values", "--no-compute")


@pytest.mark.parametrize(
    "torch",
    [
        "1.4.0",  # static cuDNN, cuBLAS and NCCL, exported
        "1.12.0",  # all local, and a static runtime that is called during import
    ],
)
def test_every_conformance_cell_passes(cli, torch):
    """test_fidelity.py runs them on 2.11.0, with shared libraries from NVIDIA's own wheels."""
    result = cli.json(
        "run", CONFORMANCE, f"--torch={torch}", "--gpus=2", "--gpu=virtual", "--runner=local"
    )

    cells = {name: cell for name, cell in result["facts"].items() if isinstance(cell, dict)}
    published = json.loads((ROOT / "scripts/conformance/results.json").read_text())[torch]["cells"]
    assert [*cells] == [*published][: [*published].index("graph_training")]
    assert {name: cell for name, cell in cells.items() if cell["status"] == "fail"} == {}


@pytest.mark.parametrize("count", [1, 8])
def test_one_to_eight_devices(cli, count):
    text = f"""
assert torch.cuda.device_count() == {count}
copies = torch.cuda.comm.broadcast(torch.arange(5.0).cuda(), range({count}))
assert [copy.tolist() for copy in copies] == [[0, 1, 2, 3, 4]] * {count}
"""
    assert on_gpus(cli, text, count=count)["verdict"] == "absent"


@pytest.mark.parametrize(
    ("torch", "child", "parent"),
    [
        ("1.4.0", 1, 2),
        ("1.12.0", 4, 4),  # it starts CUDA on import, on a card too: pytorch/pytorch#80876
        ("2.11.0", 1, 2),  # it counts through NVML, which must not start CUDA
    ],
)
def test_the_visible_devices_are_those_at_the_start_of_cuda(cli, torch, child, parent):
    text = """
assert torch.__version__ < "2" or torch.cuda.device_count() == 4
if os.fork() == 0:
    os.environ["CUDA_VISIBLE_DEVICES"] = "2"
    print(torch.cuda.device_count(), torch._C._cuda_getDeviceCount(), flush=True)
    os._exit(0)
os.wait()
os.environ["CUDA_VISIBLE_DEVICES"] = "1,3"
print(torch.cuda.device_count(), torch._C._cuda_getDeviceCount())
torch.zeros(1, device="cuda:0")
os.environ["CUDA_VISIBLE_DEVICES"] = "0"
torch.zeros(1, device="cuda:1")
"""
    assert on_release(cli, torch, text, 4)["verdict"] == "absent"
    assert cli.observation()["output"] == f"{child} {child}\n{parent} {parent}\n"


# Each expression, the op that it logs, and the first of the tested releases that has it.
SHAPES = [
    ("x.nonzero()", "nonzero", "1.0"),
    ("x[x > 2]", "nonzero", "1.0"),
    ("torch.where(x > 2)", "nonzero", "1.4"),
    ("x.masked_select(x > 2)", "masked_select", "1.0"),
    ("x.unique()", "unique", "1.0"),
    ("x.view(2, 3).unique(dim=0)", "unique", "1.0"),
    ("x.unique_consecutive()", "unique", "1.4"),
    ("n.bincount()", "bincount", "1.0"),
    ("x.repeat_interleave(n)", "repeat_interleave", "1.4"),
    ("torch.nn.functional.one_hot(n)", "one_hot", "1.4"),
    ("x.to_sparse()", "to_sparse", "1.0"),
    ("torch.sparse_coo_tensor(n[None], x)", "sparse_coo_tensor", "1.0"),
    ("torch.sparse_coo_tensor(n[None], x, (6,)).coalesce()", "coalesce", "1.0"),
]
SHAPE_RELEASES = ["1.0.0", "1.4.0", "1.12.0", "2.11.0"]
UNKNOWN = "x = torch.arange(6.0).cuda() * 2\nn = torch.arange(6).cuda() * 1\n"


def logged(cli, kind):
    return {event["detail"] for event in cli.observation()["events"] if event["kind"] == kind}


@pytest.mark.parametrize("torch", SHAPE_RELEASES)
def test_a_shape_from_an_uncomputed_value_is_logged(cli, torch):
    cases = [(text, op) for text, op, since in SHAPES if Version(since) <= Version(torch)]
    # A process logs an event once, so each case has its own. 1.12.0 starts CUDA before a fork.
    text = f"""
import multiprocessing, warnings
warnings.simplefilter("ignore")
def attempt(case):
    scope = {{"torch": torch}}
    exec({UNKNOWN!r}, scope)
    try:
        eval(case, scope)
    except RuntimeError:
        pass  # torch may refuse the uncomputed value
def shapes():
    path = os.environ["TORCHREPRO_GPU_EVENTS"]
    lines = open(path) if os.path.exists(path) else []
    return [line.split()[1] for line in lines if line.startswith("shape")]
if __name__ == "__main__":
    context = multiprocessing.get_context({"spawn" if torch == "1.12.0" else "fork"!r})
    for case in {[text for text, _ in cases]!r}:
        earlier = len(shapes())
        process = context.Process(target=attempt, args=(case,))
        process.start()
        process.join()
        print(*shapes()[earlier:])
"""
    on_release(cli, torch, text, 1)
    assert cli.observation()["output"].splitlines() == [op for _, op in cases]
    assert logged(cli, "shape") == {op for _, op in cases}
    assert logged(cli, "readback")


@pytest.mark.parametrize("torch", SHAPE_RELEASES)
def test_fetching_printing_and_checking_values_decide_no_shape(cli, torch):
    text = """
x.sum().item(), x.cpu(), x.tolist(), bool(x[0]), str(x), str(n), torch.equal(x, x), x[n]
torch.sparse_coo_tensor(n[None], x, (6,))
if hasattr(torch.nn.functional, "one_hot"):
    torch.nn.functional.one_hot(n, 6)
torch.nn.Embedding(9, 3).cuda()(n).sum().backward()
"""
    on_release(cli, torch, UNKNOWN + text, 1)
    assert cli.observation()["exit_code"] == 0
    assert logged(cli, "readback")
    assert not logged(cli, "shape")


def test_an_error_from_an_uncomputed_size_inside_an_op_is_marked(cli):
    text = "torch.nn.Embedding(9, 3).cuda()(n.repeat(1000)).sum().backward()"
    on_release(cli, "1.4.0", UNKNOWN + text, 1)
    assert logged(cli, "shape") == {"embedding_backward"}


@pytest.mark.torch_2
def test_subgroups_and_exchanges_move_the_right_bytes(cli):
    script = ROOT / "scripts/conformance/exchanges.py"
    result = cli.json("run", script, "--torch=2.11", "--gpus=3", "--gpu=virtual", "--runner=local")
    assert (result["verdict"], result["facts"]["ranks that agree"]) == ("absent", 3)


TWO_RANKS = """\
import time
import torch
import torch.distributed as dist

dist.init_process_group("nccl")
rank, on_the_host = dist.get_rank(), dist.new_group(backend="gloo")
x = torch.ones(2).cuda(rank)
time.sleep(4 * rank)
dist.all_reduce(x)
"""
# NCCL would return from rank 0's call at once.
OUT_OF_ORDER = """\
if rank == 1:
    dist.barrier(on_the_host)
work = dist.all_reduce(x, async_op=True)
if rank == 0:
    dist.barrier(on_the_host)
work.wait()
"""


@pytest.mark.parametrize(
    ("rest", "verdict", "words"),
    [
        (OUT_OF_ORDER, "inconclusive", "waits in a collective"),
        ("time.sleep(600)", "reproduced", "it hangs"),
    ],
    ids=["in a collective", "after one"],
)
def test_a_hang_that_our_collectives_may_cause_is_not_the_bug(cli, rest, verdict, words):
    flags = ["--gpus=2", "--gpu=virtual", "--runner=local", "--symptom=hang", "--timeout=15"]
    result = cli.json("run", cli.write("script.py", TWO_RANKS + rest), "--torch=1.4.0", *flags)
    assert result["verdict"] == verdict
    assert words in result["reason"]


def test_rnn_weights_lie_where_a_real_card_puts_them(cli):
    text = "print([w.storage_offset() for w in torch.nn.LSTM(64, 64, 2).cuda()._flat_weights])"
    on_gpus(cli, text)
    assert json.loads(cli.observation()["output"]) == [
        0,
        16384,
        65536,
        65792,
        32768,
        49152,
        66048,
        66304,
    ]


@pytest.mark.parametrize(("order", "sign"), [("descending", "-"), ("ascending", "")])
def test_address_order_can_be_chosen(cli, order, sign):
    text = "a, b = (torch.empty(1 << 22).cuda() for _ in 'ab')\nprint(b.data_ptr() - a.data_ptr())"
    on_gpus(cli, text, f"--address-order={order}")
    assert cli.observation()["output"] == f"{sign}{1 << 24}\n"


def test_a_memory_size_gives_torchs_own_error(cli):
    text, match = (
        "torch.empty(100 << 20, dtype=torch.uint8, device='cuda')",
        "--match=CUDA out of memory",
    )
    assert on_gpus(cli, text, match, "--gpu-memory=64MiB")["verdict"] == "reproduced"
    assert on_gpus(cli, text, match, "--gpu-memory=128MiB")["verdict"] == "absent"


def test_bytes_copied_in_after_a_kernel_can_be_read_back(cli):
    text = "torch.ones(3).cuda().sum()\nassert torch.ones(3).cuda(0).cuda(1).tolist() == [1] * 3"
    assert on_gpus(cli, text)["verdict"] == "absent"


def test_unknown_bytes_stay_unknown_on_another_device(cli):
    result = on_gpus(cli, "(torch.ones(3).cuda(0) + 1).cuda(1).tolist()")
    assert "read back after a skipped kernel" in result["reason"]


def test_a_call_with_no_stand_in_is_inconclusive_even_when_caught(cli):
    text = "try:\n    torch.ones(4, 2).cuda().fft(1)\nexcept RuntimeError:\n    pass"
    result = on_gpus(cli, text, "--ignore-values")
    assert result["verdict"] == "inconclusive"
    assert "no stand-in for cufft" in result["reason"]


@pytest.mark.parametrize("prelude", ["", "import faulthandler; faulthandler.enable()"])
def test_a_crash_inside_the_layer_is_not_the_bug(cli, prelude):
    text = f"""{prelude}
import ctypes, glob, os
runtime = glob.glob(os.path.dirname(torch.__file__) + "/lib/libcudart*")[0]
ctypes.CDLL(runtime).cudaGetDeviceCount(None)
"""
    result = on_gpus(cli, text, "--match=Segmentation fault")
    assert (result["verdict"], result["reason"]) == (
        "inconclusive",
        "the GPU layer crashed: Segmentation fault",
    )


def test_a_crash_outside_the_layer_is(cli):
    text = "torch.ones(1).cuda()\nimport ctypes\nctypes.string_at(0)"
    assert on_gpus(cli, text, "--match=Segmentation fault")["verdict"] == "reproduced"


@pytest.mark.skipif(not shutil.which("objdump"), reason="needs objdump, from binutils")
def test_the_libraries_need_no_glibc_after_2_17():
    dump = subprocess.check_output(["objdump", "-T", *layer_folder().glob("*/*.so")], text=True)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", dump))) <= 17
