"""What a project gives a probe, and what is inferred from it."""

import codecs

import pytest
from projects import checkout

from torchrepro import api
from torchrepro.api._work import open_work
from torchrepro.reproducers import bundle
from torchrepro.settings.options import RunOptions


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TORCHREPRO_CACHE", str(tmp_path / ".store"))


def request_of(target, *args, **options):
    return open_work("run", RunOptions, target, args, options, None).case.request


def test_tracked_files_come_along_but_for_hidden_ones_links_out_results_and_a_torch(tmp_path):
    (tmp_path / "out").symlink_to("/etc/passwd")
    names = [
        "train.py",
        "data/a.csv",
        ".env",
        "torch/__init__.py",
        "reports/x.evidence.jsonl",
        "reports/x.md",
    ]
    checkout(tmp_path, dict.fromkeys(names, ""), {"untracked.txt": ""})
    assert {*request_of("train.py").script.files} == {"train.py", "data/a.csv"}
    assert {*request_of("train.py", no_infer="files").script.files} == {"train.py"}


def test_the_largest_files_stay_behind_and_that_is_said(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "TOTAL_LIMIT", 100)
    checkout(tmp_path, {"train.py": "", "a.bin": "x" * 200, "b.txt": "x"})
    script = request_of("train.py").script
    assert ({*script.files}, "not 1 more" in script.inferred["files"]) == (
        {"train.py", "b.txt"},
        True,
    )


def test_a_stray_script_in_a_checkout_gets_nothing_of_it(tmp_path):
    checkout(
        tmp_path, {"requirements.txt": "torch==1.4.0\nrare", "a.txt": ""}, {"bug.py": "import rare"}
    )
    request = request_of("bug.py")
    assert ({*request.script.files}, request.stack.extras) == ({"bug.py"}, ())


def test_a_file_that_only_came_along_is_not_read_for_needs(tmp_path):
    checkout(tmp_path, {"train.py": "import torch", "demo.py": "import transformers\nx.cuda()"})
    request = request_of("train.py")
    assert (request.gpus.count, request.stack.extras) == (0, ())


@pytest.mark.parametrize(
    ("code", "name"),
    [("open('configs/a.yaml')", "scripts/train.py"), ("import pkg", "scripts/train.py"), ("open('own.txt')", "train.py")],
)  # fmt: skip
def test_a_script_that_needs_its_project_runs_from_the_current_folder(tmp_path, code, name):
    checkout(
        tmp_path,
        {
            "scripts/train.py": code,
            "scripts/own.txt": "",
            "configs/a.yaml": "",
            "pkg/__init__.py": "",
        },
    )
    assert request_of("scripts/train.py").script.name == name


def test_an_ignored_file_comes_if_the_parts_of_its_path_are_named(tmp_path):
    code = "import os, sys\nopen(os.path.join('data', sys.argv[1], 'train.bin'))"
    checkout(tmp_path, {"train.py": code}, {"data/small/train.bin": "", "data/other/train.bin": ""})
    assert {*request_of("train.py", "small").script.files} == {"train.py", "data/small/train.bin"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "pyproject.toml",
            "[project]\nname = 'me'\ndependencies = ['torch==2.4.0', 'rare>=2', 'me[all]']",
        ),
        ("requirements.txt", "-e .\ntorch==2.4.0+cu118\nrare>=2\ngit+https://example.org/x.git"),
        ("setup.cfg", "[options]\ninstall_requires =\n  torch<2.4.1\n  rare>=2"),
        ("setup.py", "NEEDS = ['torch==2.4.0', 'rare>=2']\nsetup(install_requires=NEEDS)"),
    ],
)
@pytest.mark.parametrize("as_windows_saves_it", [False, True])
def test_declared_dependencies_are_taken(tmp_path, name, text, as_windows_saves_it):
    checkout(tmp_path, {"train.py": "import rare_module", name: text})
    if as_windows_saves_it:
        (tmp_path / name).write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    stack = request_of("train.py").stack
    assert (stack.title, stack.extras, stack.guessed) == ("2.4.0", ("rare>=2",), ("rare>=2",))
    assert request_of("train.py", no_infer="packages").stack.extras == ()


def test_tests_get_their_own_lists_and_only_what_they_import_of_the_others(tmp_path):
    project = (
        "[project]\ndependencies = ['torchvision==0.19.0']\n[dependency-groups]\ntest = ['mock']"
    )
    checkout(
        tmp_path,
        {"pyproject.toml": project, "requirements-dev.txt": "black\nPyYAML<7\npytest-cov", "tests/test_a.py": "import yaml\ndef test_a(): pass"},
    )  # fmt: skip
    assert {*request_of("tests").stack.extras} == {
        "PyYAML<7",
        "mock",
        "pytest",
        "pytest-cov",
        "torchvision",
    }


LOADS = "    from transformers import Model\n    Model.from_pretrained('gpt2').cuda()\n"
OPTION = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--hub', action='store_true')\nargs = p.parse_args()\n"


@pytest.mark.parametrize(
    ("code", "args", "is_live"),
    [
        (f"start = 'scratch'\nif start.startswith('gpt2'):\n{LOADS}", (), False),
        (f"start = 'scratch'\nif start.startswith('gpt2'):\n{LOADS}", ("--start=gpt2",), True),
        (f"start = 'scratch'\nstart = input()\nif start != 'scratch':\n{LOADS}", (), True),
        (f"on = False\ndef load():\n{LOADS}if on and input():\n    load()", (), False),
        (f"on = False\ndef load():\n{LOADS}if on:\n    load()\nload()", (), True),
        (f"{OPTION}if args.hub:\n{LOADS}", (), False),
        (f"{OPTION}if args.hub:\n{LOADS}", ("--hu",), True),
        (f"{OPTION}args.hub = input()\nif args.hub:\n{LOADS}", (), True),
    ],
)
def test_needs_come_from_the_code_that_can_run(tmp_path, code, args, is_live):
    (tmp_path / "train.py").write_text(code)
    request = request_of("train.py", *args)
    assert [*map(bool, (request.gpus.count, request.stack.extras, request.stack.models))] == [
        is_live
    ] * 3


def test_a_script_that_also_runs_alone_gets_no_launcher_and_its_arguments_may_choose_the_cpu(
    tmp_path,
):
    code = "# python train.py --size=2\n# torchrun --nproc_per_node=4 train.py\nimport os\n"
    (tmp_path / "train.py").write_text(
        f"{code}ddp = int(os.environ.get('RANK', -1)) != -1\ndevice = 'cuda'\n"
    )
    request = request_of("train.py")
    assert (request.script.launcher, request.script.args, request.gpus.count) == ((), (), 1)
    assert request_of("train.py", "--device", "cpu").gpus.declined


@pytest.mark.parametrize("what", ["gpus", "packages", "launcher", "models"])
def test_no_infer_turns_each_off(tmp_path, what):
    (tmp_path / "train.py").write_text(f"import os\nif os.environ['LOCAL_RANK']:\n{LOADS}")
    kinds = {"gpus", "packages", "launcher", "models"}
    assert request_of("train.py", no_infer=what).script.inferred.keys() == kinds - {what}
    assert request_of("train.py", no_infer="all").script.inferred == {}


@pytest.mark.parametrize(
    ("target", "options", "words"),
    [
        ("empty", {}, "holds no tests"),
        (["test_a.py", "typo.py"], {}, "typo.py is no folder"),
        ((), {"module": "pkg.none"}, "Neither this folder nor its src"),
        ((), {"module": "pytest"}, "give their folder"),
        ("test_a.py", {"module": "test_a"}, "takes the place of"),
        ((), {}, "Say what to run"),
        ("test_a.py", {"no_infer": "gpu"}, "Did you mean gpus"),
        ("test_a.py", {"keep": "test_a.py"}, "Give --keep a folder"),
    ],
)
def test_bad_input_names_the_cause(tmp_path, target, options, words):
    (tmp_path / "empty").mkdir()
    (tmp_path / "test_a.py").write_text("def test_a(): pass")
    with pytest.raises(api.UsageError, match=words):
        api.run(target, **options)


def test_a_new_test_file_comes_whatever_its_name(tmp_path):
    checkout(tmp_path, {"tests/test_a.py": ""}, {"tests/check_new.py": "", "tests/notes.txt": ""})
    assert {*request_of("tests").script.files} == {"tests/test_a.py", "tests/check_new.py"}


def test_a_script_that_starts_in_the_current_folder_still_finds_the_data_beside_it(tmp_path):
    checkout(
        tmp_path,
        {"tools/a.py": "import pkg\nopen('note.txt')", "tools/note.txt": "", "pkg/__init__.py": ""},
    )
    assert {"note.txt", "tools/note.txt"} <= request_of("tools/a.py").script.files.keys()


def test_a_broken_declaration_is_named_and_stops_nothing(tmp_path):
    checkout(tmp_path, {"train.py": "import rare", "pyproject.toml": "```toml\n[project]"})
    assert "pyproject.toml is not valid" in api.plan("run", "train.py").cautions[0]
