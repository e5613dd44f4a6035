"""Graphs, shared memory, times and large tensors on virtual GPUs, against a card where possible."""

import json
import runpy
import shutil

import pytest
from conftest import ROOT

pytestmark = [pytest.mark.torch_2, pytest.mark.usefixtures("engine")]
programs = runpy.run_path(str(ROOT / "scripts/programs.py"))
CARD = json.loads(programs["FIXTURE"].read_bytes())
TIMED = """
start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
start.record(); total = torch.ones(8).cuda().sum(); end.record()
print("took", start.elapsed_time(end))
"""


def run(cli, script, *flags, torch=CARD["torch"]):
    return cli.json("run", script, f"--torch={torch}", "--gpus=1", "--gpu=virtual", *flags)


def run_text(cli, text, *flags, **how):
    return run(cli, cli.write("script.py", "import torch\n" + text), *flags, **how)


def cases(result):
    return {name: fact for name, fact in result["facts"].items() if isinstance(fact, dict)}


@pytest.mark.parametrize(
    "name", ["detection_postprocessing", "shared_pool_out_of_order", "side_stream_not_joined"]
)
def test_a_program_gives_the_cards_answer(name):
    result = programs["compared"](name, CARD, torch=CARD["torch"])
    assert result["outcome"] == "agrees", result["words"]


def test_the_published_page_holds_the_stored_comparison():
    results = json.loads(programs["RESULTS"].read_bytes())
    assert programs["PAGE"].read_text() == programs["page"](CARD, results)
    assert "differs" not in {each["outcome"] for each in results.values()}


def test_a_capture_refuses_the_calls_that_a_cards_does(cli):
    assert cases(run(cli, ROOT / "scripts/conformance/capture_rules.py")) == CARD["capture_rules"]


def test_ops_are_captured_or_refused_as_on_a_card(cli):
    script, real = ROOT / "scripts/conformance/capture_first_uses.py", CARD["capture_first_uses"]
    result = run(cli, script, f"--capability={CARD['card']['capability']}")
    different = {name for name in real if cases(result)[name] != real[name]}
    assert different == {"inverse, at first use", "inverse, warmed up"}
    assert "no stand-in for cusolver" in result["reason"]


@pytest.mark.parametrize("torch", ["2.0.0", "2.11.0"])  # the hook has a shim on the older one
def test_the_cells_of_the_runtime_pass(cli, torch):
    result = run(cli, ROOT / "scripts/conformance/runtime.py", torch=torch)
    others = {name: cell for name, cell in cases(result).items() if cell["status"] != "pass"}
    assert [*others] == ["expandable_segments"] * (torch == "2.0.0"), others
    assert len(cases(result)) == 6


def test_a_replay_on_freed_memory_gives_no_verdict(cli):
    text = """
given, graph = torch.ones(1 << 24).cuda(), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    total = given.sum()
del given
torch.cuda.empty_cache()
again = torch.ones(1 << 24).cuda()
graph.replay()
"""
    result = run_text(cli, text)
    assert result["verdict"] == "inconclusive"
    assert "has been freed since its capture" in result["reason"]


def test_what_one_process_leaves_unknown_is_unknown_in_its_sharer(cli):
    text = """
def fill(pipe):
    pipe.recv().add_(1)
ours, theirs = torch.multiprocessing.Pipe()
other = torch.multiprocessing.Process(target=fill, args=(theirs,))
other.start()
shared = torch.zeros(4).cuda()
ours.send(shared)
other.join()
shared.cpu()
"""
    assert run_text(cli, text, torch="1.4.0")["doubt"] == "unknown_value"


def test_a_replay_keeps_its_types_and_an_op_leaves_the_gaps_in_its_view_alone(cli):
    text = """
from torchrepro_compute.tensors import Snapshot
whole, graph = torch.tensor([1000, 0, 1001]).cuda(), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    thirds = whole / 3
torch.set_default_dtype(torch.bfloat16)
graph.replay()
saved = Snapshot(whole[::2])  # another process's write cannot be timed to fall within an op
whole.fill_(7)
saved.restore()
print(round(thirds[0].item(), 1), whole.tolist())
"""
    assert run_text(cli, text)["stdout"] == "333.3 [1000, 7, 1001]\n"


def test_a_time_voids_only_what_rests_on_it(cli):
    text = TIMED + "assert total.item() == 9, 'wrong sum'"
    assert run_text(cli, text, "--match=wrong sum", torch="1.12.0")["verdict"] == "reproduced"
    printed = run_text(cli, text, "--match=100.0", torch="1.12.0")
    assert "other made-up times" in printed["reason"]
    checked = run_text(cli, TIMED + "assert start.elapsed_time(end) < 5", torch="1.4.0")
    assert "script.py:6 depends on a time" in checked["reason"]


def test_a_tensor_that_outgrows_the_default_gpu_and_the_container_is_summed(cli):
    """torch first copies it into 16 GiB of 64-bit integers."""
    result = run_text(cli, "print(torch.ones(2**31 + 8, dtype=bool, device='cuda').sum().item())")
    assert (result["verdict"], result["stdout"]) == ("absent", f"{2**31 + 8}\n")
    assert "virtual GPU with 80 GiB" in (cli.folder / "reports/runs/script.md").read_text()


def test_32_bit_indices_select_their_rows_and_no_watcher_holds_a_tensor(cli):
    text = """
import os
def lookup(table):
    os.path.exists("optional.cfg")
    return torch.embedding(table, torch.tensor([2, 1], dtype=torch.int32).cuda())[:, 0].tolist()
print(lookup(torch.arange(3.0).repeat(16, 1).t().contiguous().cuda()), torch.cuda.memory_allocated())
"""
    assert run_text(cli, text)["stdout"] == "[2.0, 1.0] 0\n"


def test_the_fusers_reason_names_a_switch_that_works(cli):
    text = """
@torch.jit.script
def fused(x):
    return (x * 2 + 1).tanh() * x
print([fused(torch.ones(4).cuda()).sum().item() > 3 for _ in range(4)])
"""
    switch = run_text(cli, text, torch="1.12.0")["reason"].split("`")[1]
    assert run_text(cli, switch + text, torch="1.12.0")["stdout"] == f"{[True] * 4}\n"


def test_a_crash_is_the_bug_only_if_it_needs_no_hook(cli):
    text = (
        "import ctypes\nif torch.ones(2).cuda().sum().item() == 2 or {}:\n    ctypes.string_at(0)"
    )
    verdicts = [
        run_text(cli, text.format(always), "--match=SIGSEGV", torch="1.12.0")["verdict"]
        for always in (True, False)
    ]
    assert verdicts == ["reproduced", "inconclusive"]


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_the_hook_and_the_layer_under_valgrind(cli):
    script = ROOT / "tests/scripts/under_valgrind.py"
    result = run(cli, script, "--runner=local", "--timeout=900")
    assert (result["verdict"], result["stdout"]) == ("absent", "kept True\n"), result["reason"]
