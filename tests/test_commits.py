"""Calls, crashes and commits, on real releases and on histories that are made here."""

import re

import pytest
from conftest import ROOT
from repositories import MadeRepository, state_of

from torchrepro.explain.recording import recorded
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.reproducers.kinds import load_reproducer
from torchrepro.reproducers.reproducer import Invocation
from torchrepro.runners.local import LocalRunner
from torchrepro.settings.parsing import release_spec
from torchrepro.stacks.stack import installed, resolve

LOCAL = "--runner=local"
PARALLEL = "torch/nn/parallel/data_parallel.py"


def file_of(release, path, store):
    with installed(resolve(release_spec(release), store), store) as stack:
        return (stack.sites[-1] / path).read_text()


def test_a_python_fix_is_the_landing_that_stayed_and_not_the_last_to_touch_its_line(cli, store):
    old, new = (file_of(each, PARALLEL, store) for each in ("1.1", "1.2"))
    fixed = old.replace(
        "(module, device_ids)\n", "(module, device_ids, torch.is_grad_enabled() < 1)\n"
    )
    made = MadeRepository(cli.folder / "pytorch")
    base = made.commit("Begin", {PARALLEL: old}, tag="v1.1.0")
    first = made.commit("Detach replicas (#11)", {PARALLEL: fixed})
    revert = made.commit(
        f'Revert "Detach replicas (#11)"\n\nThis reverts commit {first}.', {PARALLEL: old}
    )
    fix = made.commit("Try again, as @somebody asks (#12)", {PARALLEL: fixed})
    made.commit("Tidy up (#13)", {PARALLEL: new}, tag="v1.2.0")
    made.branch("release/1.1", base)
    pick = made.commit("[v1.1.1] Try again (#12) (#14)", {PARALLEL: fixed})
    before = state_of(made.folder)

    example = ROOT / "examples/rnn_eval_crash.py"
    found = cli.json(
        "explain", example, "--gpu=virtual", LOCAL, "--good=1.2", "--bad=1.1", "--history=pytorch"
    )

    assert (found["exit"], found["confirmed"], found["files"]) == (0, True, [PARALLEL])
    assert found["commit"] == {"hash": fix, "pull_request": 12, "title": "Try again, as ... asks"}
    assert [(each["relation"], each["hash"]) for each in found["related"]] == [
        ("earlier landing", first),
        ("revert", revert),
        ("cherry-pick", pick),
    ]
    assert (found["suspects"], found["call"]["line"]) == ([], "rnn_eval_crash.py:9")
    report = (cli.folder / found["report"]).read_text()
    assert f"The fix is commit [{fix[:10]}]" in report and "somebody" not in report
    assert state_of(made.folder) == before


def test_a_compiled_change_gets_its_call_and_suspects_and_no_commit(cli):
    def source(**bodies):
        text = "".join(
            f"void {name}() {{\n  {bodies.get(name, 'a')};\n}}\n"
            for name in ("svd", "compute_types")
        )
        return {"aten/src/ATen/native/TensorIterator.cpp": text}

    made = MadeRepository(cli.folder / "pytorch")
    made.commit("Begin", source(), tag="v1.2.0")
    promotion = made.commit("Promote types (#21)", source(compute_types="b"))
    made.commit("Something else (#22)", source(compute_types="b", svd="b"), tag="v1.4.0")
    script = cli.write(
        "script.py",
        "import torch\nprint(torch.ones(2) > 0)\ntorch.ones(1) + torch.ones(1).double()",
    )
    args = ("explain", script, LOCAL, "--good=1.4", "--bad=1.2")

    found = cli.json(*args, f"--history={made.url}", env={"TORCHREPRO_HISTORY": "nowhere"})

    assert (found["exit"], found["confirmed"], found["files"], found["commit"]) == (
        1,
        False,
        [],
        None,
    )
    assert "probably in compiled code" in found["reason"]
    assert found["suspects"][0]["hash"] == promotion
    assert "compute_types" in found["suspects"][0]["reasons"][0]
    call = found["call"]
    assert (call["name"], call["op"], call["line"]) == (
        "torch.Tensor.__add__",
        "aten::add",
        "script.py:3",
    )
    alone = cli.json(
        "run", cli.write("alone.py", call["script"]), LOCAL, "--torch=1.2", "--match=dtype Float"
    )
    assert alone["verdict"] == "reproduced"
    without = cli.json(*args, f"--history={(cli.folder / 'gone').as_uri()}")
    assert (without["call"], without["suspects"]) == (call, [])
    assert without["compare"].endswith("v1.2.0...v1.4.0")
    assert "gone" not in (cli.folder / without["report"]).read_text()
    assert (
        "could not be fetched" in cli(*args, f"--history={(cli.folder / 'gone').as_uri()}").stdout
    )


def test_a_difference_in_a_backward_pass_is_traced_to_its_forward_line(cli):
    text = """
        import torch
        x = torch.tensor([1.0, 2.0], requires_grad=True)
        powers = torch.pow(torch.zeros(2), x * 2)
        (powers + 1).sum().backward()
        print(x.grad.tolist())
    """
    found = cli.json("explain", cli.write("script.py", text), LOCAL, "--good=1.6", "--bad=1.4")

    assert (found["call"]["name"], found["call"]["line"]) == (
        "backward of torch.pow",
        "script.py:4",
    )
    assert ".backward(" in found["call"]["script"]


def test_changed_strides_are_put_down_to_the_call_that_made_them(cli):
    script = cli.write(
        "script.py", "import torch\ncopy = torch.ones(2, 3).t().clone()\ncopy.view(6)"
    )
    found = cli.json(
        "explain", script, LOCAL, "--good=1.4", "--bad=1.6", "--match=view size", "--budget=1"
    )
    assert (found["call"]["name"], found["call"]["line"]) == ("torch.Tensor.clone", "script.py:2")


def test_a_users_data_is_neither_stored_nor_shown(cli):
    cli.write("wages.txt", "73519.25")
    script = cli.write(
        "script.py",
        "import torch\ntorch.full((2,), float(open('wages.txt').read())) + torch.ones(2).double()",
    )
    found = cli.json(
        "explain", script, LOCAL, "--good=1.4", "--bad=1.2", "--match=dtype", "--budget=1"
    )

    assert found["call"]["name"] == "torch.Tensor.__add__"
    assert not any(
        re.search(r"7351\d\.|7352\d\.", each.read_text())
        for each in (cli.folder / "reports/runs").glob("script*")
    )


def test_a_commit_of_a_package_is_confirmed_across_a_revert(cli):
    def library(line, other=0):
        return {
            "lib/__init__.py": f"def check():\n    {line}\n\n\ndef other():\n    return {other}\n"
        }

    made = MadeRepository(cli.folder / "checkout")
    good = made.commit("Begin", library("return 1"))
    made.commit("Break it (#1)", library("raise ValueError('the bug')"))
    made.commit("Put that back (#2)", library("return 1"))
    cause = made.commit("Break it again (#3)", library("raise ValueError('the' + ' bug')"))
    made.commit("Reword (#4)", library("raise ValueError('the bug')"))
    made.commit("Other work (#5)", library("raise ValueError('the bug')", 1))
    script = cli.write("script.py", "import lib\nlib.check()")

    found = cli.json(
        "explain",
        script,
        LOCAL,
        "--torch=1.4",
        "--source=lib=checkout",
        "--match=the bug",
        f"--good={good}",
        "--bad=HEAD",
    )
    assert found["commit"] == {"hash": cause, "pull_request": 3, "title": "Break it again"}


def test_a_crash_shows_its_python_line_and_its_native_frames(cli, runner):
    script = cli.write(
        "script.py",
        "import torch\n\ndef view():\n    torch.view_as_complex(torch.tensor(1.0))\n\nview()",
    )
    args = ("run", script, "--torch=1.6", f"--runner={runner}", "--match=Segmentation fault")
    found = cli.json(*args)

    assert (found["verdict"], found["crash"]["line"]) == ("reproduced", "script.py:4")
    assert "at::native::view_as_complex in libtorch_cpu.so" in found["crash"]["frames"][:3]
    assert "It crashed at script.py:4" in cli(*args).stdout
    assert "at::native::view_as_complex" in (cli.folder / found["report"]).read_text()


@pytest.mark.parametrize(
    ("text", "signal"),
    [
        ("import faulthandler, os; faulthandler.enable()\nos.abort()", "SIGABRT"),
        ("import sys; sys.setrecursionlimit(10**8)\ndef down(): down()\ndown()", "SIGSEGV"),
        ("import os; os.fork() and os.wait() or os.kill(os.getpid(), 11)\nos.abort()", "SIGABRT"),
        (
            "import torch; torch.set_num_threads(4); x = torch.ones(10**7); x.storage().resize_(0)\nx + 1",
            "SIGSEGV",
        ),
    ],
    ids=[
        "with the script's own handler",
        "stack overflow",
        "after a child's",
        "in several threads",
    ],
)
def test_noting_a_crash_leaves_its_signal_as_it_was(cli, text, signal):
    assert cli.probe(text)["crash"]["line"] == "script.py:2"
    assert cli.observation()["signal"] == signal


@pytest.mark.parametrize("torch", ["1.0.1", "2.16.0"])
def test_calls_are_recorded_on_the_oldest_and_the_newest_release(cli, store, torch):
    text = """
        import torch
        layer = torch.nn.Linear(3, 2)
        x = torch.rand(4, 3, requires_grad=True)
        torch.cumsum(layer(x), 0).sum().backward()
        torch.optim.SGD(layer.parameters(), 0.1).step()
    """
    script = load_reproducer(cli.folder / cli.write("script.py", text), Invocation())
    request, prober = Request(script, release_spec(torch)), Prober(store, LocalRunner())

    def calls(**wanted):
        result = prober.run(recorded(request, **wanted))
        assert result.judgement.verdict == "absent", result.judgement.reason
        return {each.name: each for each in result.record.observation.calls}

    every = calls()
    step = every["backward of torch.cumsum"]
    assert every["torch.rand"].by_chance and not every["torch.cumsum"].by_chance
    assert (step.place, step.forward, step.outputs[0].shown[:10]) == (
        "script.py:5",
        every["torch.cumsum"].number,
        "4, 4, 3, 3",
    )
    step = calls(focus=[step.number], script_of=step.forward, private=True)[step.name]
    assert "cumsum" in step.identifiers and "torch.cumsum(x0, 0)" in step.script
    assert "torch.tensor(" not in step.script  # private values are made up
