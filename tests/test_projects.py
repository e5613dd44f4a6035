"""Whole projects on real releases: a suite, golden files, a script with its data, and trainings."""

import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from conftest import ROOT
from projects import checkout

LIBRARY = {
    "pyproject.toml": """
        [project]
        name = "halves"
        version = "1.2"
        dependencies = ["torch", "tabulate", "six==0.0.404"]
        [project.optional-dependencies]
        docs = ["sphinx"]
        [tool.pytest.ini_options]
        addopts = "-x"
    """,
    "src/halves/__init__.py": """\
        import tabulate, torch

        def half(number):
            return (torch.tensor(number) / 2).item()
    """,
    "tests/golden/float.txt": "3.5",
    "tests/test_half.py": """\
        import pathlib, pytest, torch
        from halves import half

        def test_golden():
            assert str(half(7.0)) == next(pathlib.Path(__file__).parent.glob("*/*.txt")).read_text()

        @pytest.mark.parametrize("number", [4, 8])
        def test_integers(number):
            assert half(number) == number // 2

        @pytest.mark.skip(reason="needs a dataset")
        def test_skipped():
            pass

        @pytest.mark.xfail
        def test_known():
            assert False
    """,
}
TRAINING = """
    import time, torch
    from torch.utils.data import DataLoader, TensorDataset

    SEED
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(0.2), torch.nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    data, start = TensorDataset(torch.randn(24, 4)), time.time()
    for step, (x,) in enumerate(DataLoader(data, batch_size=4, shuffle=True)):
        loss = (model(x) - x.sum(1, keepdim=True)).pow(2).mean() * SCALE
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print("step {}: loss {:.4f}, busy {:.3f}".format(step, loss.item(), time.time() - start))
"""


def test_a_suite_names_the_release_the_component_the_line_and_a_command_that_works(cli, engine):
    checkout(cli.folder, LIBRARY)
    found = cli.json("matrix", "tests", "--torch=1.6", "--torch=1.4", "--junit=junit.xml")
    by_name = {test.partition("::")[2]: [*row.values()] for test, row in found["tests"].items()}
    assert (found["exit"], found["releases"]) == (1, ["1.4.0", "1.6.0"])
    assert by_name == {
        "test_golden": ["passed", "passed"],
        "test_integers[4]": ["passed", "failed"],
        "test_integers[8]": ["passed", "failed"],
        "test_skipped": ["skipped", "skipped"],
        "test_known": ["skipped", "skipped"],
    }
    assert found["changes"][0] == {
        "test": "tests/test_half.py::test_integers[4]",
        "after": "1.4.0",
        "by": "1.6.0",
        "component": "torch",
        "line": "src/halves/__init__.py:4",
    }
    assert "On 1.4.0, six==0.0.404 could not be had." in found["cautions"]
    assert "sphinx" not in found["inferred"]["packages"]
    suites = ElementTree.parse(cli.folder / "junit.xml").getroot()
    assert [(each.get("failures"), each.get("skipped")) for each in suites] == [
        ("0", "2"),
        ("2", "2"),
    ]
    page = (cli.folder / found["report"]).read_text()
    command = next(line for line in page.split("\n") if line.startswith("torchrepro bisect"))
    assert cli(*shlex.split(command)[1:], "--dry-run").returncode == 0
    one = cli.json("run", found["changes"][0]["test"], "--torch=1.6", "--match=Integer division")
    assert one["verdict"] == "reproduced"


@pytest.mark.torch_2
def test_in_one_edge_a_golden_file_is_put_down_to_python_and_a_call_to_torch(cli, engine):
    tests = """\
        import pathlib, torch, typing

        def test_message():
            golden = next(pathlib.Path("tests").glob("*/*.out")).read_text()
            shown = repr(typing.Union[int, None])
            assert shown == golden

        def test_call():
            torch.symeig(torch.eye(2))
    """
    golden = "typing.Union[int, NoneType]"  # Python 3.9 calls it Optional
    checkout(cli.folder, {"tests/test_both.py": tests, "tests/golden/type.out": golden})
    found = cli.json("matrix", "tests", "--from=1.13.1", "--to=2.0.0")
    assert [(each["component"], each["line"]) for each in found["changes"]] == [
        ("python", "tests/test_both.py:6"),
        ("torch", "tests/test_both.py:9"),
    ]


def test_a_script_gets_its_tracked_data_and_the_line_to_change_is_named(cli, engine):
    main = "import sys, torch\nsize = int(open(sys.argv[1] + '/size').read())\nprint(torch.tensor(size) / 2)\n"
    checkout(cli.folder, {"main.py": main, "data/size": "4"})
    found = cli.json("matrix", "main.py", "--torch=1.4,1.6", "--", "data")
    assert [(each["by"], each["line"]) for each in found["changes"]] == [("1.6.0", "main.py:3")]
    assert "At main.py:3: print(torch.tensor(size) / 2)" in found["stderr"]


def test_skips_are_normal_and_a_crash_or_a_failed_import_costs_no_other_test(cli, engine):
    cli.write(
        "tests/test_a.py", "import pytest\ndef test_a(): pass\ndef test_b(): pytest.skip('no')\n"
    )
    assert cli("matrix", ".", "--torch=1.4").returncode == 0
    one = cli.json("matrix", "tests/test_a.py::test_a", "--torch=1.4")
    assert ([*one["tests"]], "ended pytest" in one["stderr"]) == (
        ["tests/test_a.py::test_a"],
        False,
    )
    cli.write("tests/test_0.py", "import ctypes\ndef test_crash():\n    ctypes.string_at(0)\n")
    cli.write("tests/test_1.py", "from torch import nothing_like_it\ndef test_never(): pass\n")
    cli.write(
        "tests/test_2.py",
        "import urllib.request\ndef test_net():\n    urllib.request.urlopen('http://data.invalid')\n",
    )
    cli.write("tests/test_3.py", "import os\nos.abort()\n")
    found = cli.json("matrix", "tests", "--torch=1.4")
    assert {test: row["1.4.0"] for test, row in found["tests"].items()} == {
        "tests/test_0.py::test_crash": "failed",
        "tests/test_1.py": "failed",
        "tests/test_2.py::test_net": "not run",
        "tests/test_3.py": "failed",
        "tests/test_a.py::test_a": "passed",
        "tests/test_a.py::test_b": "skipped",
    }
    assert "tests/test_0.py:3: Segmentation fault" in found["stderr"]


def test_a_module_gets_its_package_and_the_folder_that_an_argument_names(cli, runner):
    main = "import os, sys\nfrom .sizes import count\nprint(__package__, count(sys.argv[2]))\n"
    sizes = "import os\ndef count(folder):\n    return len(os.listdir(folder))\n"
    tracked = {
        "app/__init__.py": "",
        "app/__main__.py": main,
        "app/sizes.py": sizes,
        "app/private.py": "NEVER = 1",
    }
    checkout(cli.folder, tracked, {"corpus/a.txt": "", "corpus/b.txt": ""})
    words = ["--module=app", "--torch=1.4", f"--runner={runner}", "--", "--data", "corpus"]
    found = cli.json("run", *words)
    assert (found["verdict"], found["stdout"]) == ("absent", "app 2\n")
    page = (cli.folder / found["report"]).read_text()
    assert ("def count" in page, "NEVER" in page) == (True, False)


@pytest.mark.torch_2
@pytest.mark.parametrize(
    ("seed", "scale", "cause"),
    [
        ("torch.manual_seed(1)", "1", "draws"),
        # Dividing integers gave an integer up to torch 1.5.
        ("", "(torch.tensor(3) / 2).item()", "computation"),
    ],
)
def test_a_training_parts_by_its_draws_or_by_what_is_computed(cli, engine, seed, scale, cause):
    script = cli.write("train.py", TRAINING.replace("SEED", seed).replace("SCALE", scale))
    found = cli.json("matrix", script, "--torch=1.4,2.8")
    (parting,), (series,) = found["partings"], found["series"]
    assert (found["exit"], parting["series"], parting["step"], parting["cause"]) == (
        0,
        "loss",
        0,
        cause,
    )
    equal = [*series["with_equal_draws"].values()]
    assert (equal[0] == pytest.approx(equal[1], rel=1e-3)) == (cause == "draws")
    assert "differ in it: busy" in found["reason"]
    assert ("leaves its draws to chance" in found["reason"]) == (not seed)
    assert "they part here" in (cli.folder / found["plot"]).read_text()


def test_a_change_within_dropout_is_not_put_down_to_the_draws(cli, engine):
    # On three dimensions, torch 1.11 alone takes the first for the channels.
    script = """
        import torch
        torch.manual_seed(1)
        for step in range(3):
            left = torch.nn.functional.dropout2d(torch.randn(4, 6, 5), 0.2)
            print("step {}: loss {:.4f}".format(step, left.pow(2).mean().item()))
    """
    found = cli.json("matrix", cli.write("train.py", script), "--torch=1.4,1.11")
    assert [each["cause"] for each in found["partings"]] == ["unknown"]
    assert "shares its mask along dimensions [1, 2]" in found["reason"]


def test_a_model_that_was_only_guessed_at_stops_no_run(cli):
    script = (
        "import sys\nclass M:\n    from_pretrained = print\nM.from_pretrained('no-such-model')\n"
    )
    found = cli.probe(script, env={"HF_ENDPOINT": "http://127.0.0.1:9"})
    assert (found["verdict"], found["inferred"]["models"]) == ("absent", "the model no-such-model")
    assert "the model no-such-model cannot be had" in found["stderr"]


@pytest.mark.torch_2
def test_a_declared_numpy_that_the_release_cannot_use_gives_way(cli):
    script = "import torch\nprint(torch.ones(1).numpy())\n"
    checkout(cli.folder, {"requirements.txt": "numpy>=2", "script.py": script})
    found = cli.json("run", "script.py", "--torch=2.0.0", "--runner=local")
    assert (found["verdict"], found["stdout"]) == ("absent", "[1.]\n")
    assert found["cautions"] == ["It ran without numpy>=2."]


def test_a_users_noxfile_runs_their_lab_and_its_report_goes_into_their_docs(cli, engine):
    cli.write("noxfile.py", "from torchrepro.nox import add_lab_sessions\n\nadd_lab_sessions()\n")
    cli.write("labs/mine/repro.py", "SIZE = 0\nprint(1 / SIZE)\n")
    cli.write(
        "labs/mine/lab.toml",
        """
        title = "Mine"
        torch = "1.4"
        match = ["division by zero"]
        [[experiment]]
        id = "one"
        change = "A size of 1"
        edits = { "SIZE = 0" = "SIZE = 1" }
        expect = "absent"
        """,
    )
    cli.write("docs/bugs/README.md", "Our own words.\n")
    nox = subprocess.run(
        [sys.executable, "-m", "nox", "-s", "lab-mine"],
        cwd=cli.folder,
        capture_output=True,
        text=True,
    )
    assert nox.returncode == 0, nox.stderr
    assert cli("report", "--out=docs/bugs").returncode == 0
    assert "-SIZE = 0\n+SIZE = 1" in (cli.folder / "docs/bugs/mine.md").read_text()
    assert (cli.folder / "docs/bugs/README.md").read_text() == "Our own words.\n"
    assert cli("report", "--out=docs/bugs", "--check").returncode == 0


def test_our_own_noxfile_lists_each_lab():
    listed = subprocess.run(
        [sys.executable, "-m", "nox", "--list"], cwd=ROOT, capture_output=True, text=True
    )
    assert all(f"lab-{lab.parent.name} " in listed.stdout for lab in ROOT.glob("labs/*/lab.toml"))
