"""Reproducers as their authors run them, given only a release and the error's words."""

import json

import pytest

UNUSED_PARAMETERS = """
    # torchrun --nproc_per_node 2 script.py
    import os, torch

    torch.distributed.init_process_group("nccl")
    rank = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(rank)

    class Pair(torch.nn.ModuleList):
        def forward(self, batch):
            return self[0](batch)

    pair = Pair(torch.nn.Linear(3, 3) for _ in range(2)).cuda()
    model = torch.nn.parallel.DistributedDataParallel(pair, device_ids=[rank])
    for step in range(2):
        model(torch.ones(1, 3).cuda()).sum().backward()
"""
STATIC_GRAPH_WITHOUT_SYNC = """
    import torch

    def work(rank, ranks):
        torch.distributed.init_process_group("nccl", rank=rank, world_size=ranks)
        torch.cuda.set_device(rank)
        layer = torch.nn.Linear(3, 3).cuda()
        model = torch.nn.parallel.DistributedDataParallel(layer, [rank], static_graph=True)
        with model.no_sync():
            output = model(torch.ones(1, 3).cuda())
            output.sum().backward(retain_graph=True)
            output.mean().backward()

    if __name__ == "__main__":
        ranks = torch.cuda.device_count()
        torch.multiprocessing.spawn(work, (ranks,), ranks)
"""
BY_NAME = """
    import transformers
    transformers.AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
"""
TESTS = """
    import pytest, torch

    def test_passes():
        pass

    @pytest.mark.skip("not today")
    def test_skipped():
        pass

    class TestSizes:
        def test_sum(self, width):
            torch.ones(2) + torch.ones(width)
"""
MISMATCH = "--match=must match the size"


@pytest.fixture
def run(cli, engine):
    def result(text, torch, *flags, name="script.py"):
        cli.write(name.partition("::")[0], text)
        return cli.json("run", name, *([f"--torch={torch}"] if torch else []), *flags)

    return result


@pytest.mark.parametrize("torch", ["1.4.0", "1.12.0"])
def test_each_release_uses_its_own_launcher_and_shows_the_ranks_error(run, torch):
    result = run(UNUSED_PARAMETERS, torch)
    assert result["reason"].startswith("RuntimeError: Expected to have finished reduction")
    assert result["inferred"] == {"launcher": "torch's launcher, with 2 ranks", "gpus": "2 GPUs"}
    assert "Inferred: torch's launcher" in result["stderr"]
    assert run(UNUSED_PARAMETERS, torch, "--match=finished reduction")["verdict"] == "reproduced"


def test_a_rank_that_fails_is_not_waited_for_behind_one_that_hangs(run):
    text = "import os, time\nassert os.environ['RANK'] == '0', 'the bug'\ntime.sleep(600)"
    assert run(text, "1.4", "--match=the bug", "--timeout=200")["verdict"] == "reproduced"


@pytest.mark.parametrize(("torch", "verdict"), [("1.12.0", "absent"), ("2.4.0", "reproduced")])
def test_a_script_that_spawns_and_needs_only_the_launchers_address(run, torch, verdict):
    result = run(STATIC_GRAPH_WITHOUT_SYNC, torch, "--match=expect_autograd_hooks_")
    assert (result["verdict"], result["gpus"]) == (verdict, 2)


@pytest.mark.parametrize(("torch", "verdict"), [("2.4.0", "reproduced"), ("2.8.0", "absent")])
def test_a_model_by_name(cli, run, torch, verdict):
    result = run(
        BY_NAME, torch, "--with=transformers==4.52.4", "--match='NoneType' is not iterable"
    )
    assert result["verdict"] == verdict
    assert (
        "--model=HuggingFaceTB/SmolLM2-135M-Instruct@"
        in (cli.folder / result["report"]).read_text()
    )


@pytest.mark.torch_2
def test_a_model_that_was_not_fetched_is_not_the_bug(run):
    text = "import transformers\ntransformers.AutoConfig.from_pretrained('no/' + 'such')"
    flags = ("--with=transformers==4.52.4", "--model=HuggingFaceTB/SmolLM2-135M-Instruct")
    result = run(text, "2.4.0", *flags, "--match=OSError")
    assert (result["verdict"], "--model NAME" in result["reason"]) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("test", "verdict"),
    [
        ("", "reproduced"),
        ("::TestSizes::test_sum", "reproduced"),
        ("::test_passes", "absent"),
        ("::test_skipped", "inconclusive"),
    ],
)
def test_a_pytest_file_with_its_conftest_and_its_package(cli, run, test, verdict):
    cli.write("mine/__init__.py", "WIDTH = 3")
    cli.write(
        "tests/conftest.py", "import mine, pytest\n@pytest.fixture\ndef width(): return mine.WIDTH"
    )
    result = run(TESTS, "1.4", MISMATCH, name=f"tests/ops/test_sum.py{test}")
    assert result["verdict"] == verdict, result["reason"]


def test_a_unittest_class_with_no_main_is_bisected_and_made_a_lab(cli, engine):
    text = """
        import torch, unittest
        class Promotion(unittest.TestCase):
            def test_add(self):
                torch.ones(1) + torch.ones(1).double()
    """
    target = cli.write("checks.py", text) + "::Promotion::test_add"
    result = cli.json("bisect", target, "--from=1.1", "--to=1.2", "--bad=1.2")
    assert (result["place"], result["exit"]) == ("checks.py:5", 0)
    assert f"torchrepro bisect {target} " in (cli.folder / result["report"]).read_text()
    cli("new", "mine", "--from", target, "--torch=1.2", "--match=expected")
    assert cli.json("run", "mine")["verdict"] == "reproduced"


def test_a_notebook_brings_its_release_its_packages_and_its_variables(cli, run):
    cells = ["!pip install torch==1.4.0 six==1.11.0", "%env WIDTH=3\nimport os, six, torch"]
    cells += [
        "assert six.__version__ == '1.11.0'\n%time torch.ones(2) + torch.ones(int(os.environ['WIDTH']))"
    ]
    text = json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})
    result = run(text, None, MISMATCH, name="bug.ipynb")
    assert (result["verdict"], result["torch"]) == ("reproduced", "1.4.0")
    cli("new", "mine", "--from=bug.ipynb", MISMATCH)
    assert cli.json("run", "mine")["verdict"] == "reproduced"


def test_a_requirements_file_and_a_package_that_fits_each_release(cli, run):
    cli.write("requirements.txt", "torch==1.4.0\ntorchvision==0.5.0")
    text = "import torch, torchvision\nprint(torch.__version__, torchvision.__version__)"
    assert (
        run(text, None, "-r", "requirements.txt", "--match=1.4.0 0.5.0")["verdict"] == "reproduced"
    )
    other = run(text, "1.12.0", "-r", "requirements.txt", "--match=1.12.0.* 0.13.0")
    assert (other["verdict"], len(other["cautions"])) == ("reproduced", 2)
    assert run(text, "1.4", "--match=1.4.0 0.5.0")["inferred"] == {"packages": "torchvision"}
    cli.write("requirements.txt", "six==0.0.404")
    assert "0.0.404" in run("pass", "1.4", "-r", "requirements.txt")["reason"]


def test_another_python(run):
    text = "import sys, torch\nprint(sys.version[:3], torch.__version__)"
    assert run(text, "1.0.0", "--python=3.6", "--match=3.6 1.0.0")["verdict"] == "reproduced"
    assert "one of 3.6, 3.7, 3.8" in run(text, "1.4", "--python=3.12")["reason"]


def test_a_mounted_folder_is_read_where_the_script_expects_it(cli, run, tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    (data / "a.txt").write_text("the bug")
    text = f"print(open({str(data / 'a.txt')!r}).read())"
    assert f"--mount {data}" in run(text, "1.4", "--match=the bug")["reason"]
    assert run(text, "1.4", "--match=the bug", "--mount", data)["verdict"] == "reproduced"
    (data / "a.txt").write_text("changed")
    assert run(text, "1.4", "--match=the bug", "--mount", data)["verdict"] == "absent"


def test_a_cpu_bug_is_still_shown_when_virtual_gpus_cannot_compute(run):
    text = """
        import torch
        x = torch.ones(2, device="cuda" if torch.cuda.is_available() else "cpu")
        assert x.sum().item() != 2, "the bug"
    """
    result = run(text, "1.4", "--match=the bug")
    assert (result["verdict"], result["gpu"]) == ("reproduced", "none")
    assert "CPU path" in result["cautions"][0]
    assert run(text.replace("!=", "=="), "1.4", "--match=other")["verdict"] == "inconclusive"
