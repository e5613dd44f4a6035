"""`absent` needs proof that the bug had its chance, and `reproduced` that it was the bug.

The bug is real: torch 1.4.0 cannot flip booleans, and 1.12.0 can.
"""

import pytest

PRELUDE = "import torch\nflags = torch.tensor([True, False, False])\n"
CUSTOM = """\
class F(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x + 1
    @staticmethod
    def backward(ctx, grad):
        return grad * 1
"""
BUG = "--match=not implemented for 'Bool'"

# The script after the prelude's two lines, its flags, the kind of doubt, and words from the reason.
DOUBTED = {
    "returns at a guard": ("import os\ndef go():\n    if not os.path.isfile('w.pt'):\n        return\n    flags.flip(0)\ngo()", [BUG], "skipped_work", "line 7 of"),
    "a loop over nothing": ("for part in flags.split(1)[3:]:\n    part.flip(0)", [BUG], "skipped_work", "line 4 of"),
    "the call is inside the function": ("def go(x):\n    x.flip(0)\n    go(flags)", [BUG], "skipped_work", "lines 4 to 5"),
    "a switch that is off": ("import sys\nif '--mirror' in sys.argv:\n    flags = flags.flip(0)", [BUG], "skipped_work", "line 5 of"),
    "half a line": ("mirror = False\nshown = flags.flip(0) if mirror else flags", [BUG], "skipped_work", "ran only in part"),
    "no brackets": ("loss = torch.ones(1, requires_grad=True).sum()\nloss.backward", [], "skipped_work", "loss.backward"),
    "a lazy map": ("flipped = map(torch.flip, [flags], [[0]])\nprint('done', flipped)", [BUG], "skipped_work", "line 3 of"),
    "a cache that answers first": ("seen = {}\ndef go(x):\n    if x.shape not in seen:\n        seen[x.shape] = x.flip(0)\n    return seen[x.shape]\ngo(flags.int())\ngo(flags)", [BUG], "skipped_work", "line 6 of"),
    "part of its own name": ("class BoolNet:\n    pass\nBoolNet().flip(flags)", ["--match=Bool"], "other_error", "BoolNet"),
    "behind an exit": ("import sys\ndef go():\n    flags.flip(0)\nif sys.argv[1:]:\n    sys.exit(go())", [BUG], "skipped_work", "lines 5 and 7"),
    "a namesake of a built-in": ("def go():\n    print(flags.float())", [], "skipped_work", "line 4 of"),
    "compiled and never called": ("@torch.jit.script\ndef go(x):\n    return x.flip(0)", [BUG], "skipped_work", "line 5 of"),
    "a backward that is not needed": (CUSTOM + "(F.apply(torch.ones(1)) + torch.ones(1, requires_grad=True)).backward()", [], "skipped_work", "line 9 of"),
    "a hook out of sight": ("x = torch.ones(1, requires_grad=True)\nx.register_hook(lambda grad: grad * 2)\nx.backward()", [], "skipped_work", "hook at line 4"),
    "a KeyError of torch's": ("sgd = torch.optim.SGD([torch.ones(1)], 1)\ntry:\n    torch.optim.lr_scheduler.StepLR(sgd, 1, last_epoch=3)\nexcept KeyError:\n    print('no')", [], "swallowed_error", "initial_lr"),
    "a loader that fails": ("rows = torch.utils.data.DataLoader([None])\ntry:\n    for row in rows:\n        print(row)\nexcept TypeError:\n    print('no')", [], "swallowed_error", "default_collate"),
    "swallowed": ("try:\n    flags.flip(0)\nexcept Exception:\n    pass", [], "swallowed_error", "script.py:4 raised"),
    "swallowed, and sought": ("try:\n    flags.flip(0)\nexcept Exception:\n    pass", [BUG], "unconfirmed", "silences"),
    "its own verdict": ("try:\n    flags.flip(0)\nexcept RuntimeError:\n    print('it is broken')", [], "swallowed_error", "flip_cpu"),
    "an index that ends a loop": ("class Rows:\n    def __getitem__(self, at):\n        return flags.sum(3)\nfor row in Rows():\n    pass", [], "swallowed_error", "Dimension out of range"),
    "a banner": ("print('Looking for NaN')\nassert not torch.isnan(torch.ones(1)), 'found NaN'", ["--match=NaN"], "unconfirmed", "only on a failure"),
    "a filtered warning": ("import warnings\nwarnings.simplefilter('ignore')\ntorch.nn.functional.softmax(torch.ones(2))", ["--match=Implicit dimension"], "unconfirmed", "filters out"),
    "a quotation in a warning": ("import warnings\nif flags.dtype == torch.bool:\n    warnings.warn(\"avoiding RuntimeError: not implemented for 'Bool'\")", [BUG], "unconfirmed", "only on a failure"),
    "a quotation in an assert": ("assert flags.shape == [3], 'its shape is invalid for input of size 3'", ["--match=invalid for input"], "unconfirmed", "quotation"),
    "a traceback in a usage text": ("exit(\"\"\"Traceback (most recent call last):\n  File 'a.py'\nRuntimeError: not implemented for 'Bool'\"\"\")", [BUG], "other_error", ""),
    "a mock": ("from unittest.mock import Mock\nMock(side_effect=OSError('out of ' + 'disk'))()", ["--match=out of disk"], "unconfirmed", "mock"),
    "any error, relabelled": ("try:\n    flags.flp(0)\nexcept Exception:\n    raise ValueError('flip is broken')", ["--match=flip is broken"], "unconfirmed", "in place of any error"),
}  # fmt: skip
REPRODUCED = {
    "a future that nobody reads": "import concurrent.futures as f\ndef go():\n    flags.flip(0)\nwith f.ThreadPoolExecutor() as pool:\n    pool.submit(go)",
    "noted in a table": "table = {}\nfor x in flags.int(), flags:\n    try:\n        x.flip(0)\n    except RuntimeError:\n        table[x.dtype] = 'no'\nprint(table)",
    "a child in a pipeline": "import os, sys\nif sys.argv[1:]:\n    flags.flip(0)\nos.system('python script.py child 2>&1 | wc -l')",
}  # fmt: skip
HEALTHY = {
    "a check that passes": "if flags.sum() != 1:\n    print(flags.nonzero())\n    raise SystemExit(1)",
    "a handler that is not needed": "try:\n    flags.sum()\nexcept RuntimeError:\n    flags.int().sum()",
    "an error that is demanded": "try:\n    flags.view(2)\nexcept RuntimeError:\n    pass\nelse:\n    raise AssertionError",
    "a choice by type": "def start(m):\n    if isinstance(m, torch.nn.Linear):\n        m.bias.data.zero_()\n    elif isinstance(m, torch.nn.Conv1d):\n        m.weight.data.fill_(1)\ntorch.nn.Linear(1, 1).apply(start)",
    "a thread and a child": "import multiprocessing as m, threading\ndef a():\n    flags.sum()\ndef b():\n    flags.any()\nfor each in threading.Thread(target=a), m.Process(target=b):\n    each.start()\n    each.join()",
    "a remark on a wrong result": "got, want = int(flags.sum()), 1\nif got != want:\n    print('off by', got - want)",
    "a custom backward": CUSTOM + "F.apply(torch.ones(1, requires_grad=True)).backward()",
    "a lambda that runs often": "import timeit\nprint(torch.tensor(timeit.timeit(lambda: flags[0].any(), number=3000)))",
    "TorchScript": "@torch.jit.script\ndef twice(x):\n    return x + x\ntwice(torch.ones(1))",
}  # fmt: skip


@pytest.mark.parametrize("case", DOUBTED)
def test_a_doubt_names_what_is_lacking(cli, case):
    text, flags, kind, words = DOUBTED[case]
    result = cli.probe(PRELUDE + text, *flags)
    assert (result["doubt"], words in result["reason"]) == (kind, True), result["reason"]


@pytest.mark.parametrize("case", REPRODUCED)
def test_an_error_that_never_reaches_the_output_is_seen(cli, case):
    result = cli.probe(PRELUDE + REPRODUCED[case], BUG)
    assert (result["verdict"], "flip_cpu" in result["reason"]) == ("reproduced", True)


@pytest.mark.parametrize("case", HEALTHY)
def test_code_that_a_healthy_run_leaves_out_is_no_doubt(cli, case):
    result = cli.probe(PRELUDE + HEALTHY[case], BUG)
    assert result["verdict"] == "absent", result["reason"]


def test_once_the_bugs_place_is_known_only_that_must_run(cli):
    text = PRELUDE + "flags.flip(0)\nif len(flags) > 9:\n    flags.cumsum(0)"
    script = cli.write("script.py", text)

    def verdict(torch):
        return cli.json("run", script, f"--torch={torch}", BUG, "--runner=local")["verdict"]

    assert [*map(verdict, ["1.12.0", "1.4", "1.12.0"])] == ["inconclusive", "reproduced", "absent"]


def test_a_release_that_goes_round_the_bugs_place_is_not_called_fixed(cli):
    text = PRELUDE + "if torch.__version__ < '1.2':\n    flags.view(2)\nelse:\n    flags.view(3)"
    flags = ["--bad=1.1", "--from=1.1", "--to=1.2", "--runner=local"]
    result = cli.json("bisect", cli.write("script.py", text), *flags)
    assert result["fixed"] is None
    assert "script.py:4, on the way to the bug, never ran" in result["probes"][1]["reason"]


def test_a_good_release_confirms_an_error_that_is_silenced(cli):
    script = cli.write("script.py", PRELUDE + DOUBTED["swallowed"][0])
    result = cli.json("run", script, "--torch=1.4", "--good=1.12.0", BUG, "--runner=local")
    assert result["verdict"] == "reproduced", result["reason"]


def test_a_step_that_the_scaler_skips_did_not_run(cli):
    text = """
        import torch
        weight = torch.ones(1, device="cuda", requires_grad=True)
        scaler, sgd = torch.cuda.amp.GradScaler(), torch.optim.SGD([weight], 0.1)
        scaler.scale((weight * float("inf")).sum()).backward()
        scaler.step(sgd)
    """
    flags = ["--torch=1.12.0", "--gpu=virtual", "--runner=local"]
    result = cli.json("run", cli.write("script.py", text), *flags)
    assert (result["doubt"], "line 6 of" in result["reason"]) == ("skipped_work", True)


def test_a_setting_that_torch_reads_in_compiled_code_is_asked_for(cli, monkeypatch):
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", "max_split_size_mb:1")
    script = cli.write("script.py", "import torch\ntorch.empty(4, device='cuda')")
    words = ["run", script, "--torch=1.12.0", "--match=too small", "--gpu=virtual"]
    assert "--env PYTORCH_CUDA_ALLOC_CONF" in cli.json(*words, "--runner=local")["reason"]
    passed = cli.json(*words, "--runner=local", "--env=PYTORCH_CUDA_ALLOC_CONF")
    assert passed["verdict"] == "reproduced"


@pytest.mark.parametrize("torch", ["2.4.0", "2.8.0"])  # Python 3.10 and 3.12 are traced in two ways
def test_what_the_compiler_and_autograd_run_is_seen(cli, engine, torch):
    text = """
        import torch

        class Twice(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x * 2

            @staticmethod
            def backward(ctx, grad):
                return grad * 2

        @torch.compile(backend="eager", fullgraph=True)
        def bent(x):
            return x.sin()

        Twice.apply(bent(torch.ones(1, device="cuda", requires_grad=True))).backward()
        print(
            [torch.ones(size) for size in (1, 2)],
        )
        for _ in ():
            torch.zeros(1)
    """
    result = cli.json("run", cli.write("script.py", text), f"--torch={torch}", "--gpu=virtual")
    assert result["reason"].startswith("line 22 of script.py never ran")


def test_an_experiment_may_leave_work_out_but_not_stop_short(cli):
    cli.write("labs/flip/repro.py", PRELUDE + "def go():\n    flags.sum()\n    flags.flip(0)\ngo()")
    changes = {
        "removed": ('"flags.flip(0)" = "pass"', "absent"),
        "uncalled": ('"\\ngo()" = ""', "absent"),
        "unreached": ('"flags.sum()" = "return"', "inconclusive"),
        "exits": ('"\\ngo()" = "\\nexit()\\nflags.any()"', "inconclusive"),
    }
    experiments = (
        f'[[experiment]]\nid = "{name}"\nchange = "A change"\nedits = {{ {edit} }}\nexpect = "{verdict}"\n'
        for name, (edit, verdict) in changes.items()
    )
    top = 'title = "Flip"\ntorch = "1.4"\nmatch = "flip_cpu"\n'
    cli.write("labs/flip/lab.toml", top + "".join(experiments))
    result = cli.json("run", "flip", "--runner=local")
    assert [each["status"] for each in result["experiments"]] == ["held"] * 5, result["stderr"]
