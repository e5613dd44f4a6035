"""`check` and `--paste`, on real wheels."""

from xml.etree import ElementTree

import pytest
from conftest import ROOT

BUGS = {
    "fixed": "assert torch.__version__ >= '1.2', 'the bug'",
    "still": "raise ValueError('the bug <&\\x1b')",
    "broken": "raise KeyError('something else')",
}
HOST_ERROR_AFTER_A_CHECK = """
    import torch
    assert torch.ones(2).cuda().sum().item() == 2
    torch.ones(2).cuda().view(2 + (torch.__version__ < "1.12.1"))
"""
# pytorch/pytorch#158412: the CPU's kernel was mended, and CUDA's was not.
OVERFLOWING_KERNEL = """
    import torch
    large = torch.tensor([1 + 1e308j] * 16, dtype=torch.cdouble).cuda()
    assert not large.abs().isinf().any(), "it overflows"
"""


@pytest.fixture
def check(cli):
    for name, line in BUGS.items():
        cli.write(f"labs/{name}/repro.py", f"import torch\n{line}")
        cli.write(f"labs/{name}/lab.toml", f'title = "{name}"\ntorch = "1.1"\nmatch = "the bug"')
    return lambda *words: cli.json("check", *words, "--runner=local", "--junit=junit.xml")


@pytest.mark.parametrize(("labs", "status"), [(["fixed"], 0), (["fixed", "broken"], 125), ([], 1)])
def test_the_exit_code_and_the_junit_file_follow_the_verdicts(cli, check, labs, status):
    found = check(*labs, "--torch=1.4")
    verdicts = {"fixed": "absent", "still": "reproduced", "broken": "inconclusive"}
    tags = {"fixed": "system-out", "still": "failure", "broken": "error"}
    assert found["exit"] == status
    assert {each["name"]: each["verdict"] for each in found["labs"]} == {
        n: verdicts[n] for n in labs or BUGS
    }
    cases = ElementTree.parse(cli.folder / "junit.xml").iter("testcase")
    assert {each.get("name"): each[0].tag for each in cases} == {n: tags[n] for n in labs or BUGS}


@pytest.mark.parametrize("words", [["fixed"], ["typo", "--torch=1.4"], ["fixed", "--torch=banana"]])
def test_a_refused_check_leaves_no_earlier_result(cli, check, words):
    page = "# Known bugs on torch 1.4.0\n\n| Bug | Is it there? |\n"
    earlier = [cli.write(name, page) for name in ("junit.xml", "reports/runs/check.md")]
    assert check(*words)["exit"] == 2
    assert not any((cli.folder / name).exists() for name in earlier)


def test_a_check_of_values_on_virtual_gpus_is_cleared_by_the_labs_own_release(cli, engine):
    cli.write("labs/sum/repro.py", HOST_ERROR_AFTER_A_CHECK)
    cli.write("labs/sum/lab.toml", 'title = "Sum"\ntorch = "1.12.0"\nmatch = "is invalid"')
    assert cli("check", "--torch=1.12.1", "--gpu=virtual").returncode == 0


def test_a_bisects_report_is_pasted_without_its_picture(cli):
    flags = ["--bad=1.1", "--from=1.1", "--to=1.1", "--runner=local"]
    pasted = cli("bisect", ROOT / "examples/rnn_eval_crash.py", *flags, "--paste").stdout
    report = "reports/runs/rnn_eval_crash-bisect.md"
    assert "![" in (cli.folder / report).read_text()
    assert pasted.startswith("# Bisect of") and "![" not in pasted
    assert cli("report", report, "--paste").stdout == pasted


def test_pasting_keeps_code_that_looks_like_a_picture(cli):
    block = "```text\n![a](b.svg)\n```\n"
    assert cli("report", cli.write("a.md", f"![a](b.svg)\n\n{block}"), "--paste").stdout == block


def test_a_labs_experiment_is_cleared_as_run_clears_the_same_script(cli, engine):
    script = cli.write("labs/sum/repro.py", HOST_ERROR_AFTER_A_CHECK)
    later = 'experiment = [{id = "later", change = "Later", torch = "1.12.1", expect = "absent"}]'
    cli.write(
        "labs/sum/lab.toml", f'title = "Sum"\ntorch = "1.12.0"\nmatch = "is invalid"\n{later}'
    )
    flags = ["--match=is invalid", "--gpu=virtual"]
    runs = [cli.json("run", script, f"--torch={torch}", *flags) for torch in ("1.12.0", "1.12.1")]
    experiments = cli.json("run", "sum", "--gpu=virtual")["experiments"]
    assert [each["verdict"] for each in runs + experiments] == ["reproduced", "absent"] * 2


@pytest.mark.torch_2
def test_a_cpu_kernel_neither_shows_nor_clears_the_cuda_kernels_bug(cli, engine):
    script = cli.write("labs/abs/repro.py", OVERFLOWING_KERNEL)
    later = 'experiment = [{id = "later", change = "Later", torch = "2.4.0", expect = "absent"}]'
    cli.write("labs/abs/lab.toml", f'title = "Abs"\ntorch = "1.12.0"\nmatch = "overflows"\n{later}')
    flags = ["--match=overflows", "--gpu=virtual"]
    assert cli.json("run", script, "--torch=1.12.0", *flags)["doubt"] == "cpu_values"
    experiments = cli.json("run", "abs", "--gpu=virtual")["experiments"]
    assert [each["verdict"] for each in experiments] == ["inconclusive"] * 2
    searched = cli.json("bisect", script, *flags, "--from=1.12.0", "--to=1.12.1")
    assert (searched["exit"], searched["appeared"], searched["fixed"]) == (125, None, None)
    assert cli("check", "--torch=2.4.0", "--gpu=virtual").returncode == 125
