"""Bugs that raise nothing, on real wheels. The numbers are pytorch/pytorch's issues."""

import os
import subprocess
import sys

import pytest
from conftest import ROOT, edge

from torchrepro import api

HEALTHY = sorted((ROOT / "tests/fixtures/healthy").glob("*.py"))

# 43723
BAG_OF_A_VIEW = """
    import torch
    table = torch.arange(24.0).view(4, 6)[:, :3]
    rows, offsets = torch.tensor([3, 1, 2]), torch.tensor([0, 1])
    for weight in (table, table.contiguous()):
        print(torch.nn.functional.embedding_bag(rows, weight, offsets, mode="mean"))
"""
ON_OLD_TORCH = """
    import sys, time, torch
    is_old = torch.__version__ < "1.2"
"""


def compare(cli, text, bad="1.1", good="1.4", *flags, command="run", **options):
    side = "--torch" if command == "run" else "--bad"
    script = cli.write("bug.py", text)
    return cli.json(command, script, f"{side}={bad}", f"--good={good}", *flags, **options)


def report_of(cli, answer):
    return (cli.folder / answer["report"]).read_text()


def test_a_wrong_result_is_found_and_bisected(cli, engine):
    answer = compare(cli, BAG_OF_A_VIEW, "1.6", "1.12.0")
    assert (answer["verdict"], answer["symptom"], answer["exit"]) == ("reproduced", "output", 1)
    assert "| tensor([[18., 19., 20.]," in report_of(cli, answer)

    found = compare(
        cli, BAG_OF_A_VIEW, "1.6", "1.12.0", "--from=1.6", "--to=1.7.0", command="bisect"
    )
    assert (found["symptom"], found["fixed"]) == ("output", edge("1.6.0", "1.7.0"))
    assert "## The lines that differ" in report_of(cli, found)


@pytest.mark.parametrize("shown", ["sgd.param_groups[0]['lr']", "sgd"])
def test_a_steady_difference_is_never_noise_however_small(cli, shown):
    sgd = "sgd = torch.optim.SGD([torch.ones(1)], 2e-6 if is_old else 4e-6)"
    answer = compare(
        cli, f"{ON_OLD_TORCH}    {sgd}; print({shown})", "1.1", "1.4", "--runner=local"
    )
    assert answer["verdict"] != "absent"
    assert "2e-06" in answer["reason"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("open('result.txt', 'w').write(str(is_old))", "result.txt"),
        ("x = torch.zeros(9999); x[5000] = is_old; print(x)", "only in part"),
        ("torch.ones(1) + is_old", "none to compare"),
    ],
)
def test_what_was_not_compared_is_not_called_the_same(cli, line, words):
    answer = compare(cli, f"{ON_OLD_TORCH}    {line}", "1.1", "1.4", "--runner=local")
    assert (answer["verdict"], words in answer["reason"]) == ("inconclusive", True), answer[
        "reason"
    ]


def test_a_difference_in_output_is_said_to_be_perhaps_intended(cli):
    answer = compare(
        cli, "import torch\nprint(torch.tensor(9) / 2)", "1.12.0", "1.4", "--runner=local"
    )
    assert (answer["verdict"], "intended" in " ".join(answer["cautions"])) == ("reproduced", True)


@pytest.mark.torch_2
def test_a_crash_that_became_a_clean_error(cli, engine):
    text = "import torch\ntorch.ops.aten._local_scalar_dense(torch.zeros(0, 3))"  # 145063
    answer = compare(cli, text, "2.4.0", "2.8.0")
    assert (answer["verdict"], answer["symptom"]) == ("reproduced", "error")
    assert "SIGSEGV" in answer["reason"] and "taken as good" in answer["cautions"][0]


@pytest.mark.torch_2
def test_a_sampler_that_never_ends(cli, engine):
    text = "from torch import distributions\ndistributions.VonMises(0.5, 1e-4).sample()"  # 88443
    answer = compare(cli, text, "1.12.0", "2.4.0")
    assert (answer["verdict"], answer["symptom"]) == ("reproduced", "hang")
    assert "at bug.py:2" in answer["reason"]
    assert 'torch/distributions/von_mises.py", line' in report_of(cli, answer)


@pytest.mark.torch_2
def test_a_leak(cli, engine):
    text = """
    import torch

    class Halve(torch.autograd.Function):
        @staticmethod
        def forward(ctx, row):
            ctx.mark_dirty(row.mul_(0.5))
            ctx.save_for_backward(row)
            return row

    for _ in range(30):
        Halve.apply(torch.ones(40, 250_000, requires_grad=True).clone()[0])  # 160317
    """
    answer = compare(cli, text, "2.8.0", "2.11.0")
    assert (answer["verdict"], answer["symptom"]) == ("reproduced", "memory")
    assert "(bug.svg)" in report_of(cli, answer)
    assert ">2.11.0<" in (cli.folder / "reports/runs/bug.svg").read_text()


def test_a_slowdown(cli, engine):
    text = """
    import time
    from torch.distributed import distributed_c10d

    began = time.time()
    distributed_c10d._object_to_tensor(bytes(10_000_000))  # 65696
    print(time.time() - began)
    """
    answer = compare(cli, text, "1.9.0", "1.12.0")
    assert (answer["verdict"], answer["symptom"]) == ("reproduced", "time")
    assert "## Time by release" in report_of(cli, answer)


@pytest.fixture
def load():
    """A process that spins for each core that is not busy already."""
    idle = max(len(os.sched_getaffinity(0)) - int(os.getloadavg()[0]), 0)
    spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(idle)]
    yield
    for process in spinning:
        process.kill()
        process.wait()


@pytest.mark.parametrize("script", HEALTHY, ids=lambda path: path.stem)
def test_a_healthy_script_is_no_bug_in_either_direction(script, tmp_path, load):
    really_differs = script.stem in ("seeded_draws", "tensor_printing")  # the latter by rounding
    expected = "inconclusive" if really_differs else "absent"
    for bad, good in [("1.1", "1.12.0"), ("1.12.0", "1.1")]:
        found = api.run(script, torch=bad, good=good, runner="local", out=tmp_path)
        assert found.verdict == expected, found.reason


def test_draws_are_noted_whatever_seed_an_old_release_picks(cli):
    """Half of the seeds that torch 1.1 picks are too large for its own manual_seed."""
    text = """
        import torch, torchrepro_chance
        torch.default_generator.manual_seed(-5)
        assert torch.initial_seed() >= 2**63 and not torchrepro_chance.draws()
        torch.rand(1)
        assert torchrepro_chance.draws()
    """
    result = cli.json("run", cli.write("script.py", text), "--torch=1.1", "--runner=local")
    assert result["verdict"] == "absent", result["reason"]


def test_a_stated_limit_finds_a_deadlock_with_its_threads_and_children(cli, runner):
    text = """
    import multiprocessing, threading, time

    def child():
        time.sleep(600)

    def idle():
        threading.Event().wait()

    worker = multiprocessing.Process(target=child)
    worker.start()
    threading.Thread(target=idle).start()
    worker.join()
    """
    answer = cli.probe(text, "--symptom=hang", "--timeout=1.5", runner=runner)
    assert (answer["verdict"], answer["symptom"]) == ("reproduced", "hang")
    assert "at script.py:13" in answer["reason"]
    assert all(f"in {name}\n" in report_of(cli, answer) for name in ("child", "idle"))


def test_a_compiler_at_work_is_no_hang(cli):
    text = """
    import shutil, subprocess
    shutil.copy(shutil.which("sleep"), "cc1plus")
    subprocess.run(["./cc1plus", "3"])
    """
    assert cli.probe(text, "--symptom=hang", "--timeout=1.5")["verdict"] == "absent"


def test_a_kill_at_the_memory_limit_counts(cli, engine):
    text = ON_OLD_TORCH + "    kept = [torch.ones(10**7) for _ in range(99 if is_old else 1)]"
    answer = compare(cli, text, env={"TORCHREPRO_MEMORY": "800MB"})
    assert (answer["symptom"], "killed at the memory limit" in answer["reason"]) == ("memory", True)


def test_the_cuda_allocator_is_measured_and_virtual_time_is_refused(cli):
    text = ON_OLD_TORCH + "    torch.empty(10**8 if is_old else 9, device='cuda')"
    answer = compare(cli, text, "1.1", "1.4", "--runner=local", "--gpu=virtual")
    assert (answer["symptom"], "of CUDA memory" in answer["reason"]) == ("memory", True)
    refused = compare(cli, text, "1.1", "1.4", "--runner=local", "--gpu=virtual", "--symptom=time")
    assert (refused["exit"], "virtual GPUs" in refused["error"]) == (2, True)


def test_huge_output_is_never_called_the_same_unseen(cli):
    text = ON_OLD_TORCH + "    for n in range(30_000): print('row', n)\n    print(is_old)"
    assert "print less" in compare(cli, text, "1.1", "1.4", "--runner=local")["reason"]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("run --torch=1.4 --good=1.4.0", "the same release, 1.4.0. Give --good"),
        ("run --torch=1.4 --good=banana", "not a version"),
        ("run --torch=1.4 --symptom=time", "--good"),
        ("run --torch=1.4 --tolerance=0.1", "--good"),
        ("run --good=1.4 --symptom=hang --match=words", "Drop one"),
        ("bisect --good=1.4", "--bad"),
        ("bisect --good=1.4 --bad=1.4", "the same release"),
    ],
)
def test_a_hurried_command_is_refused_with_advice(cli, words, advice):
    command, *flags = words.split()
    answer = cli.json(command, cli.write("bug.py", "import torch"), *flags)
    assert (answer["exit"], advice in answer["error"]) == (2, True)


def test_a_good_release_that_is_too_old_for_the_script(cli):
    answer = compare(
        cli, "import torch\nprint(torch.quantize_per_tensor)", "1.4", "1.1", "--runner=local"
    )
    assert (answer["exit"], answer["symptom"]) == (125, None)
    assert "1.1.0, given as good, leaves nothing to compare with" in answer["reason"]


def test_a_lab_with_a_good_release_and_its_report_from_evidence(cli):
    cli.write("labs/bag/repro.py", ON_OLD_TORCH + "    print(torch.tensor(5 + is_old))")
    cli.write(
        "labs/bag/lab.toml",
        """
        title = "One too many"
        torch = "1.1"
        good = "1.4"

        [[experiment]]
        id = "constant"
        role = "removes-cause"
        change = "Another sum, the same everywhere"
        edits = { "5 + is_old" = "9" }
        expect = "absent"
        """,
    )
    answer = cli.json("run", "bag", "--runner=local")
    assert (answer["verdict"], answer["symptom"], answer["exit"]) == ("reproduced", "output", 0)
    assert answer["report"] == "reports/bag.md" and "tensor(6) | tensor(5)" in report_of(
        cli, answer
    )
    assert cli("report", "--check").returncode == 0
