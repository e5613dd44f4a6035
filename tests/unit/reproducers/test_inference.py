"""What is worked out from a reproducer's files, before anything runs."""

import json

import pytest

from torchrepro.errors import UsageError
from torchrepro.reproducers.kinds import load_reproducer
from torchrepro.reproducers.reproducer import Invocation


@pytest.fixture
def load(tmp_path):
    def loaded(text, name="x.py", **invocation):
        path = tmp_path / name.partition("::")[0]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return load_reproducer(tmp_path / name, Invocation(cwd=tmp_path, **invocation))

    return loaded


@pytest.mark.parametrize(
    ("text", "gpus"),
    [
        ("x = torch.ones(1)  # not .cuda()", 0),
        ('"""Needs no "cuda"."""\ntorch.cuda.manual_seed_all(0)\nprint(torch.version.cuda)', 0),
        ("nn.DataParallel(model)", 0),
        ("x.cuda()", 1),
        ('x.to("cuda" if torch.cuda.is_available() else "cpu")', 1),
        ("print(torch.cuda.device_count())", 1),
        ("torch.ones(1, device=0)", 1),
        ("from apex import amp", 1),
        ("nn.DataParallel(model.cuda())", 2),
        ('x.to("cuda:2")', 3),
        ("nn.DataParallel(model, device_ids=[0, 3]).cuda()", 4),
        ("assert torch.cuda.device_count() >= 3", 3),
        ("if torch.cuda.device_count() > 1: pass", 2),
        ('world_size = 4\nmp.spawn(f, nprocs=world_size)\nx.to(f"cuda:{rank}")', 4),
        ('os.environ["CUDA_VISIBLE_DEVICES"] = "1"\nx.cuda()', 2),
        ("# torchrun --nproc-per-node=3 x.py\nx.cuda()", 3),
    ],
)
def test_gpus(load, text, gpus):
    assert load(text).needs.gpus == gpus


INIT = "dist.init_process_group('gloo')\n"


@pytest.mark.parametrize(
    ("text", "launcher"),
    [
        ("# torchrun --standalone --nproc_per_node 4 x.py\npass", ("4", "variable")),
        ('"""Run with\n    torchrun x.py\n"""\npass', ("1", "variable")),
        ("# python -m torch.distributed.launch --nproc_per_node=2 x.py\npass", ("2", "argument")),
        ("rank = os.environ['LOCAL_RANK']", ("2", "variable")),
        (INIT, ("2", "variable")),
        (f"parser.add_argument('--local_rank')\n{INIT}", ("2", "argument")),
        (f"{INIT}mp.spawn(f)", ("1", "variable")),
        (f"os.environ['MASTER_ADDR'] = 'localhost'\n{INIT}mp.spawn(f)", ()),
        (f"os.environ.update(MASTER_ADDR='localhost', RANK='0')\n{INIT}", ()),
        ("dist.init_process_group('gloo', init_method='file:///tmp/a')", ()),
        ("rank = os.environ.get('LOCAL_RANK', 0)", ()),
        ("if 'RANK' in os.environ:\n    rank = os.environ['RANK']", ()),
        ("# torchrun --standalone \\\n#   --nproc_per_node=3 x.py\npass", ("3", "variable")),
        ("# torchrun is not needed here\npass", ()),
        ("subprocess.run('torchrun --nproc_per_node 2 w.py', shell=True)", ()),
    ],
)
def test_launchers(load, text, launcher):
    assert load(text).launcher[2:] == launcher


@pytest.mark.parametrize(
    ("comment", "env", "args"),
    [
        ("A=1 CUDA_VISIBLE_DEVICES=0 torchrun x.py --size 5", {"A": "1"}, ("--size", "5")),
        ("To reproduce: FAST=1 python x.py", {"FAST": "1"}, ()),
        ("python x.py --data <folder>", {}, ()),
        ("python x.py fails, but not always", {}, ()),
        ("A=1 python x.py\n# A=0 python x.py", {}, ()),
        ("A=1 python other.py", {}, ()),
    ],
)
def test_the_command_in_a_comment(load, comment, env, args):
    found = load(f"# {comment}\npass")
    assert (found.env, found.args, "command" in found.inferred) == (env, args, bool(env or args))
    stated = load(f"# {comment}\npass", env=["A=2"], args=["mine"])
    assert (stated.env["A"], stated.args) == ("2", ("mine",))


def test_a_strangers_words_reach_no_private_file(load, tmp_path_factory):
    private = tmp_path_factory.mktemp("home") / "key"
    private.write_text("six")
    load("six", ".key"), load("", "data.txt")
    found = load(f"# python x.py --a={private} --b .key --c data.txt\npass")
    assert sorted(found.files) == ["data.txt", "x.py"]
    for name in (private, ".key"):
        with pytest.raises(UsageError, match="hidden, or outside"):
            load(notebook(f"!pip install -r {name}"), "x.ipynb")


def test_an_evaluation_loop_is_no_test_and_a_pasted_cell_is_a_notebook(load):
    assert load("def test_model(model): pass\nprint(1)").launcher == ()
    assert load("!pip install einops\nimport einops").installs.packages == ["einops"]


def test_what_is_stated_wins_over_the_script(load):
    assert load(INIT, processes=0).launcher == load(INIT, env=["RANK=0"]).launcher == ()
    assert load(INIT, processes=3).launcher[2] == load(INIT, gpus=3).launcher[2] == "3"


def test_only_known_packages_are_inferred_and_never_the_users_own(load):
    load("import einops", "helper.py")
    load("", "scipy.py")
    found = load("import helper, scipy, little_known\nfrom PIL import Image")
    assert sorted(found.needs.packages) == ["einops", "pillow"]


def test_a_package_in_the_current_folder_comes_along(load):
    load("from . import ops", "src/mine/__init__.py")
    load("import torchvision", "src/mine/ops.py")
    load("", "src/mine/unused.py")
    found = load("import mine", "scripts/bug.py")
    assert sorted(found.files) == ["bug.py", "mine/__init__.py", "mine/ops.py"]
    assert found.needs.packages == ("torchvision",)


@pytest.mark.parametrize(
    ("text", "models"),
    [
        ("name = 'a/b'\nAutoTokenizer.from_pretrained(name)", [("a/b", False)]),
        ("AutoConfig.from_pretrained('gpt2')\nAutoModel.from_pretrained('gpt2')", [("gpt2", True)]),
        ("pipeline('fill-mask', model='a/b')", [("a/b", True)]),
        ("def unused():\n    A.from_pretrained('a/b')\ndef also():\n    unused()", []),
        ("def f():\n    A.from_pretrained('a/b')\ndef g():\n    f()\nspawn(g)", [("a/b", True)]),
        ("def test_it():\n    A.from_pretrained('a/b')", [("a/b", True)]),
        ("m.save_pretrained('out')\nAutoModel.from_pretrained('out')", []),
        ("AutoModel.from_pretrained('./local')\nopen('a/b')", []),
    ],
)
def test_models(load, text, models):
    assert list(load(text).needs.models) == models


def output_of(source, capsys):
    exec(source, {})
    return capsys.readouterr().out


def notebook(*cells):
    code = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# No"}, *code]})


def test_a_notebook(load, capsys, monkeypatch):
    monkeypatch.setenv("SIZE", "")
    cells = (
        "!nvidia-smi\n%pip install -q torch==2.4.0 'einops>=0.7' \\\n  scipy > /dev/null",
        "%matplotlib inline\n%env SIZE=7\nimport os\n%time n = int(os.environ['SIZE'])",
        "%%time\nrest = (n\n    % 4)\nrest",
        "n;",
    )
    found = load(notebook(*cells), "x.ipynb")
    assert found.installs.as_text().split() == ["torch==2.4.0", "einops>=0.7", "scipy"]
    assert output_of(found.text, capsys) == "3\n"
    with pytest.raises(UsageError, match="code cell 2: `%sql x` is not understood"):
        load(notebook("pass", "%sql x"), "x.ipynb")


def test_a_mistyped_test_is_refused_before_any_download(load):
    with pytest.raises(UsageError, match="Did you mean TestA::test_b"):
        load("class TestA:\n    def test_b(self): pass", "test_x.py::TestA::tset_b")
