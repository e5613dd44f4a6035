"""Bug reports as the input of each command, on real wheels and the real engine."""

import pytest
from conftest import ROOT, edge

from torchrepro.report.markdown import COMMENT_LIMIT

pytestmark = pytest.mark.usefixtures("engine")

# pytorch/pytorch#80809
RESUMING = """
    Since we moved to pytorch 1.12.0 we cannot go on from a saved optimizer:

    1. Train a step, and save.
       ```python
       layer = nn.Linear(3, 2).cuda()
       unused = nn.ReLU()
       adam = torch.optim.Adam(layer.parameters())
       layer(torch.ones(3).cuda()).sum().backward()
       adam.step()
       torch.save(adam.state_dict(), "adam.pt")
       ```
    2. Load it.
       ```python
       adam.load_state_dict(torch.load("adam.pt", map_location="cuda"))
       adam.step()
       ```

    This ends in `AssertionError: If capturable=False, state_steps should not be CUDA tensors.`
"""
ON_OLD_TORCH = """
    With torch 1.1.0:

    ```python
    import torch
    print(torch.ones(2).bitwise_not)
    ```

    ```
    AttributeError: 'Tensor' object has no attribute 'bitwise_not'
    ```
"""
SECOND_DERIVATIVE = """
    With torch 2.0.0:

    ```python
    angle = torch.ones(1, requires_grad=True)
    height = torch.compile(lambda t: t.sin(), backend="aot_eager")(angle)
    torch.autograd.grad(height, angle, create_graph=True)[0].backward()
    ```

    `RuntimeError: torch.compile with aot_autograd does not currently support double backward`
"""
DRAWN_OUT = """
    import math, torch

    def shown(values, digits=2):
        return [round(each, digits) for each in values.tolist()]

    table = torch.arange(24.0).view(4, 6)[:, :3]
    scale = math.sqrt(2)
    for step in range(2):
        scale += step
    rows, offsets = torch.tensor([3, 1, 2]), torch.tensor([0, 1])
    print(shown(table[0]))
    print(torch.nn.functional.embedding_bag(rows, table, offsets, mode="mean"))
"""


def test_a_report_is_answered_in_one_comment_and_then_from_its_evidence(cli):
    words = ["triage", cli.write("report.md", RESUMING), "--from=1.12.0", "--to=1.12.1"]
    found = cli.json(*words)
    assert (found["verdict"], found["torch"], found["exit"]) == ("reproduced", "1.12.0", 0)
    assert (found["fixed"], found["newest"]) == (edge("1.12.0", "1.12.1"), "absent")
    assert [(e["files"], e["confirmed"]) for e in found["explanations"]] == [
        (["torch/optim/adam.py"], True)
    ]
    assert "adam.step()" in found["script"] and "unused" not in found["script"]

    comment = (cli.folder / found["report"]).read_text()
    verdict, releases, lines = comment.split("\n")[:3]
    assert "Reproduced" in verdict and "fixed in 1.12.1" in releases and "adam.py" in lines
    assert len(comment) < COMMENT_LIMIT and "![" not in comment

    evidence = (cli.folder / "reports/runs/report.evidence.jsonl").read_text()
    assert cli.json(*words)["script"] == found["script"]
    assert (cli.folder / "reports/runs/report.evidence.jsonl").read_text() == evidence

    # The other commands take a report too, and have most of their probes from the triage.
    report = "report.md"
    assert cli.json("run", report, "--torch=1.12.1")["verdict"] == "absent"
    found = cli.json("bisect", report, "--from=1.12.0", "--to=1.12.1")
    assert found["fixed"] == edge("1.12.0", "1.12.1")
    assert cli.json("explain", report, "--bad=1.12.0", "--good=1.12.1")["confirmed"]


def test_run_leaves_a_report_as_it_was_and_new_makes_it_a_lab(cli):
    report = cli.write("report.md", RESUMING)
    assert cli.json("run", report, "--out=.")["verdict"] == "reproduced"
    assert (cli.folder / report).read_text().startswith("\nSince we moved")
    assert cli("new", "resume", "--from", report).returncode == 0
    assert cli.json("run", "resume")["verdict"] == "reproduced"


def test_a_step_that_runs_out_of_time_is_named(cli):
    flags = ["--from=1.12.0", "--to=1.12.1", "--minutes=0.01"]
    found = cli.json("triage", cli.write("report.md", RESUMING), *flags)
    assert found["verdict"] == "reproduced"
    assert "min were spent" in found["not_reached"]["releases"]
    assert "Not reached" in (cli.folder / found["report"]).read_text()


def test_several_reports_give_a_table_and_a_bad_one_costs_the_others_nothing(cli):
    reports = [cli.write(f"{folder}/report.md", ON_OLD_TORCH) for folder in "ab"]
    found = cli.json(
        "triage", *reports, cli.write("words.md", "It broke."), "--from=1.1", "--to=1.1"
    )
    assert [each["verdict"] for each in found["reports"]] == [
        "reproduced",
        "reproduced",
        "inconclusive",
    ]
    assert (found["exit"], len({each.get("report") for each in found["reports"]})) == (2, 3)
    assert (cli.folder / found["report"]).read_text().count("| reproduced | 1.1.0 |") == 2


@pytest.mark.parametrize("command", ["triage", "run", "shrink"])
def test_a_report_never_runs_outside_a_container(cli, command):
    done = cli(command, cli.write("report.md", ON_OLD_TORCH), "--runner=local")
    assert (done.returncode, "only in a container" in done.stderr) == (2, True)


def test_a_report_gets_no_file_of_the_callers_and_its_shell_commands_are_not_run(cli):
    cli.write("notes.txt", "private words")
    text = f"torch 1.4.0\n\n```sh\ntouch {cli.folder}/ran\n```\n\n```python\nimport torch\nprint(open('notes.txt').read())\n```"
    found = cli.json("run", cli.write("report.md", text))
    assert found["verdict"] == "inconclusive"
    assert "private words" not in (cli.folder / found["report"]).read_text()
    assert not (cli.folder / "ran").exists()


def test_a_wrong_result_shrinks_against_a_good_release(cli):
    found = cli.json("shrink", cli.write("bag.py", DRAWN_OUT), "--bad=1.6", "--good=1.12.0")
    assert (found["symptom"], found["minimal"]) == ("output", True)
    assert "embedding_bag" in found["script"]
    assert not any(word in found["script"] for word in ("math", "shown", "scale"))


ONE_RANK_FAILS = """
    # torchrun --nproc_per_node 2 ranks.py
    import os, torch

    torch.distributed.init_process_group("{backend}")
    rank = int(os.environ["LOCAL_RANK"])
    spare = torch.zeros(2){placed}
    torch.distributed.all_reduce(spare)
    torch.ones(2).view(2 + rank)
"""


@pytest.mark.parametrize(
    ("release", "backend", "placed"), [("1.6", "nccl", ".cuda(rank)"), ("1.12.0", "gloo", "")]
)
def test_ranks_are_forked_under_the_old_launcher_and_the_new(cli, release, backend, placed):
    script = cli.write("ranks.py", ONE_RANK_FAILS.format(backend=backend, placed=placed))
    found = cli.json("shrink", script, f"--torch={release}", "--match=invalid for input of size 2")
    assert found["minimal"] and "rank)" in found["script"] and "spare" not in found["script"]
    assert "forked" in found["reason"] and "starts anew" not in found["stderr"]


def test_a_seed_stays_for_as_long_as_the_script_draws(cli):
    def shrunk(size):
        text = f"import torch\ntorch.manual_seed(0)\ntorch.ones(2).view({size})"
        return cli.json("shrink", cli.write("seeded.py", text), "--torch=1.4")["script"]

    assert "manual_seed" in shrunk("torch.randint(3, 99, ())")
    assert "manual_seed" not in shrunk("3")


def test_shrinking_keeps_the_faulty_call_when_the_error_comes_later(cli):
    text = """
        import torch
        spare = torch.zeros(3)
        pooled = torch.ones(1, 2, 6)
        pooled = torch.max_pool2d(pooled, 1, 2, ceil_mode=True)
        pooled.view(3)
    """
    script = cli.json("shrink", cli.write("pool.py", text), "--torch=1.4")["script"]
    assert "max_pool2d" in script and "spare" not in script
    assert cli.json("run", cli.write("shrunk.py", script), "--torch=1.12.0")["verdict"] == "absent"


def test_a_script_without_the_bug_is_not_shrunk(cli):
    found = cli.json("shrink", cli.write("fine.py", "import torch"), "--torch=1.4", "--match=words")
    assert (found["exit"], found["script"]) == (1, "")


@pytest.mark.torch_2
def test_a_crash_shrinks_to_its_call(cli):
    found = cli.json("shrink", ROOT / "examples/training_run.py", "--torch=2.4.0")
    assert found["lines"] <= 10 and "_local_scalar_dense" in found["script"]


@pytest.mark.torch_2
def test_the_stage_of_a_compile_bug_is_found(cli):
    report = cli.write("report.md", SECOND_DERIVATIVE)
    found = cli.json("triage", report, "--from=2.0.0", "--to=2.0.0", "--minutes=0.3")
    assert (found["verdict"], found["stage"]) == ("reproduced", "aot_eager")


@pytest.mark.torch_2
@pytest.mark.parametrize(
    ("words", "code", "verdict"),
    [
        ("torch 1.4.0 throws an error here.", "bool().flip(0)", "reproduced"),
        ("torch 1.4.0 throws an error here.", "view(5)", "inconclusive"),
        ("torch 1.4.0 gives odd results here.", "bool().flip(0)", "inconclusive"),
        ("# For Bool, flip_cpu is not implemented\n\ntorch 1.4.0", "bool().flip(0)", "reproduced"),
        ("torch 1.4.0: `RuntimeError: \"flip_cpu\" is not implemented for 'Bool'`", "bool().flip(0)", "reproduced"),
        ("torch 1.4.0: `RuntimeError: shape '[5]' is invalid for input of rank 2`", "view(5)", "inconclusive"),
        ("torch 1.4.0: `RuntimeError: the tensor has no storage at all`", "bool().flip(0)", "inconclusive"),
    ],
)  # fmt: skip
def test_an_error_that_is_not_quoted_counts_if_the_report_points_to_it_and_the_newest_lacks_it(
    cli, words, code, verdict
):
    text = f"{words}\n\n```python\ntorch.ones(2).{code}\n```"
    found = cli.json("run", cli.write("report.md", text))
    assert found["verdict"] == verdict, found["reason"]
    assert ("is free of it" in found["stderr"]) is (verdict == "reproduced")


def test_a_report_that_names_no_release_is_not_cleared_on_the_newest(cli):
    text = (
        "```python\nimport torch\ntorch.ones(2)\n```\n\n`RuntimeError: the tensor has no storage`"
    )
    found = cli.json("triage", cli.write("report.md", text), "--from=1.4", "--to=1.4")
    assert (found["verdict"], "names no release" in found["reason"]) == ("inconclusive", True)


def test_a_folder_that_a_report_writes_to_is_made(cli):
    code = "torch.save(torch.ones(2), 'out/a/b.pt')\ntorch.load('out/a/b.pt').view(5)"
    text = f"torch 1.4.0: `RuntimeError: shape '[5]' is invalid`\n\n```python\n{code}\n```"
    found = cli.json("run", cli.write("report.md", text))
    assert (found["verdict"], found["cautions"]) == ("reproduced", ["It needed a folder out/a."])


def test_a_notebooks_bug_about_source_code_is_not_cleared_by_a_script(cli):
    code = "@torch.jit.script\ndef double(x):\n    return 2 * x\ndouble(torch.ones(1))"
    error = "<ipython-input-1-0a> in <module>\nOSError: could not get source code"
    text = f"torch 1.4.0\n\n```python\n{code}\n```\n\n```\n{error}\n```"
    found = cli.json("run", cli.write("report.md", text))
    assert (found["verdict"], "from a notebook" in found["reason"]) == ("inconclusive", True)
