"""The rules for a verdict, as tables. tests/test_careless_scripts.py holds them to real runs."""

import pytest
from records import failed, judged, raised, record, traceback

from torchrepro.evidence.failures import ending
from torchrepro.evidence.records import Child, LayerEvent, Missing
from torchrepro.source.idleness import why_nothing_runs
from torchrepro.source.syntax import statement_at
from torchrepro.verdicts.setup_failures import setup_problem
from torchrepro.verdicts.signatures import Place, Signature, derive
from torchrepro.verdicts.wording import find_words

BUG = "RuntimeError: the bug"
LIBRARY = "site-packages/torch/a.py:1"


def passed(**seen):
    return record(exit_code=0, **seen)


def events(*kinds):
    return [LayerEvent(kind=kind, detail="it") for kind in kinds]


def lacked(kind, name, withheld=True):
    return [Missing(kind=kind, name=name, withheld=withheld)]


def child(**ending):
    return [Child(command="worker", **ending)]


@pytest.mark.parametrize(
    ("run", "verdict", "words"),
    [
        (passed(), "absent", "only errors and the bug's words were looked for"),
        (failed(BUG), "reproduced", BUG),
        (failed("ValueError: other"), "inconclusive", "ValueError: other"),
        (passed(output="the bug\n"), "reproduced", "exited 0, but showed: the bug"),
        # Nothing was tested.
        (passed(missing=lacked("variable", "N")), "inconclusive", "--env N"),
        (passed(missing=lacked("variable", "N", withheld=False)), "absent", ""),
        (passed(missing=lacked("listing", "a b")), "inconclusive", "--include 'a b'"),
        (passed(missing=lacked("pattern", "/data/*/x")), "inconclusive", "--mount /data"),
        (passed(missing=lacked("gpu", "cuda")), "inconclusive", "--gpus N"),
        (passed(inferred={"untested": "no call"}), "inconclusive", "no call"),
        (passed(children=child(left_running=True)), "inconclusive", "left a child running"),
        (passed(output="== 1 passed, 2 skipped in 0.1s ==\n"), "absent", ""),
        # A failure that did not end the script.
        (passed(output="1 failed, 3 passed in 0.1s\n"), "inconclusive", "1 failed"),
        (passed(children=child(exit_code=3)), "inconclusive", "exit status 3"),
        (passed(children=child(exit_code=1, exception=raised(BUG))), "reproduced", BUG),
        (passed(caught=[raised(BUG)]), "reproduced", BUG),
        (passed(caught=[raised("OSError: other")]), "inconclusive", "OSError: other"),
        (passed(output="TypeError: other\n"), "inconclusive", "TypeError: other"),
        (record(exception=raised(BUG), hung_after_error=True), "reproduced", "then it hung"),
        (record(timed_out_after=5, output=traceback(BUG)), "reproduced", "then it hung"),
        (record(timed_out_after=5, output="looking for the bug"), "inconclusive", "timed out"),
        (passed(omitted_bytes=9), "inconclusive", "left out"),
        # The container or the GPU layer had a hand in it.
        (failed(BUG, out_of_memory=True), "inconclusive", "memory limit"),
        (failed(BUG, events=events("unsupported")), "inconclusive", "no stand-in"),
        (failed(BUG, events=events("crash")), "inconclusive", "layer crashed"),
        (failed(BUG, events=events("readback")), "inconclusive", "read back"),
        (failed(BUG, missing=lacked("file", "a.pt")), "inconclusive", "--include a.pt"),
        (failed(BUG, missing=lacked("variable", "DEBUG")), "reproduced", BUG),
        (failed(BUG, children=child(exit_code=127)), "reproduced", BUG),
    ],
)
def test_one_run(run, verdict, words):
    judgement = judged("the bug", run)
    assert judgement.verdict == verdict
    assert words in judgement.reason
    assert (judgement.doubt is not None) == (verdict == "inconclusive")


@pytest.mark.parametrize(("kind", "verdict"), [("readback", "absent"), ("shape", "inconclusive")])
def test_ignoring_values_does_not_ignore_shapes(kind, verdict):
    assert judged("the bug", passed(events=events(kind)), ignore_values=True).verdict == verdict


CUDA_ERROR = "RuntimeError: CUDA error: invalid value"


@pytest.mark.parametrize(
    ("known", "verdict"),
    [
        ([], "inconclusive"),
        ([failed(CUDA_ERROR, gpus=1)], "absent"),
        ([failed(CUDA_ERROR, gpus=2)], "inconclusive"),
        ([failed(CUDA_ERROR)], "inconclusive"),
        ([failed(BUG, gpus=1)], "inconclusive"),
        ([failed(CUDA_ERROR, gpus=1, events=events("crash"))], "inconclusive"),
    ],
)
def test_a_mode_earns_absent_by_showing_the_bug_on_the_same_gpus(known, verdict):
    run = passed(gpus=1, events=events("skipped"))
    assert judged("CUDA error: invalid value", run, known=known).verdict == verdict


@pytest.mark.parametrize(
    ("run", "kind"),
    [
        (passed(events=events("unsupported")), "gpu_layer"),
        (passed(events=events("readback")), "unknown_value"),
        (passed(events=events("refused")), "cpu_kernel_refused"),
        (passed(events=events("checked")), "cpu_values"),
        (record(signal="SIGKILL", out_of_memory=True), "memory_limit"),
        (record(timed_out_after=5), "time_limit"),
        (failed("ModuleNotFoundError: No module named 'six'"), "setup"),
        (failed("ValueError: the GPU layer of my model is on virtual GPUs the CPU"), "other_error"),
        (passed(missing=lacked("variable", "DEBUG")), "withheld"),
        (passed(left_early="x.py:2"), "skipped_work"),
        (passed(omitted_bytes=9), "output_cut"),
    ],
)
def test_a_doubts_kind_comes_from_what_happened_and_not_from_its_words(run, kind):
    assert judged("the bug", run).doubt.kind == kind


def test_several_runs_give_a_rate():
    judgement = judged("the bug", passed(), failed(BUG), passed())
    assert (judgement.verdict, judgement.reason) == ("reproduced", f"in 1 of 3 runs: {BUG}")


@pytest.mark.parametrize(
    ("run", "is_ours"),
    [
        (failed("AssertionError: Found no NVIDIA driver on your system", LIBRARY), True),
        (failed("ModuleNotFoundError: No module named 'scipy'"), True),
        (failed("ModuleNotFoundError: No module named 'distutils'", LIBRARY), False),
        (failed("ImportError: libGL.so.1: cannot open shared object file", LIBRARY), True),
        (failed("Error: No compiler in ('g++')", missing=lacked("program", "g++", False)), True),
        (failed("URLError: [Errno -3] Temporary failure in name resolution", LIBRARY), True),
        (failed("OSError: offline", LIBRARY, missing=lacked("network", "a.test", False)), True),
        (failed("EOFError: EOF when reading a line"), True),
        (failed("OSError: [Errno 30] Read-only file system: '/out'"), True),
        (failed("SyntaxError: invalid syntax"), True),
        (failed("NameError: name 'get_ipython' is not defined"), True),
        (failed("KeyError: 'N'", "python3.7/os.py:1", missing=lacked("variable", "N")), True),
        (failed("KeyError: 'N'", "<frozen os>:1"), False),
        (failed("ValueError: environment variable RANK expected, but not set", LIBRARY), False),
        (failed("FileNotFoundError: [Errno 2] No such file or directory: 'a'"), False),
        (failed("NameError: name 'nn' is not defined"), False),
        (record(exit_code=2, output="usage: x.py\nx.py: error: --data is required\n"), False),
        (failed("ModuleNotFoundError: No module named 'torch._six'"), None),
        (failed("NameError: name 'pool' is not defined", LIBRARY), None),
        (failed("KeyError: 'step'", LIBRARY), None),
    ],
)
def test_set_up_failures(run, is_ours):
    problem = setup_problem(run)
    assert (problem and problem.is_ours) == is_ours
    verdict = judged("(?i)error", run).verdict
    assert verdict == ("inconclusive" if is_ours else "reproduced")


@pytest.mark.parametrize(
    ("words", "matches", "does_not"),
    [
        ("shape [2, 3]", "got shape [2, 3].", "shape 2 is fine"),
        ("size [64]", "size [64]", "size 4"),
        ("[Errno 2] No", "[Errno 2] No such", "2 No"),
        ("x[0] failed", "x[0] failed", "x0 failed"),
        ("forward() takes", "forward() takes 2", "forward takes"),
        ("a (2) must", "tensor a (2) must", "tensor a 2 must"),
        ("a || b", "check a || b failed", "a"),
        ("for |: 'x'", "types for |: 'x'", "for y"),
        ("missing (", "missing (1 of 2)", "missing"),
        ("shape [2, 3] .* invalid", "shape [2, 3] is invalid", "shape 2 is invalid"),
        ("size [0-9]+ is", "size 12 is", "size x is"),
        ("Got [35] in [xyz]", "Got 5 in y", "Got 4 in y"),
        ("too big |(too) small", "too small", "too few"),
        ("cuda:[01]", "on cuda:1", "cuda:2"),
        ("[Ee]rror (one|two)", "error two", "error three"),
        (r"^(ab) \1$", "ab ab", "ab"),
        ("status 3", "status 3: x", "status 30"),
        ("3 GPUs", "needs 3 GPUs", "needs 13 GPUs"),
        ("loss 0.5", "loss 0.5.", "loss 0.55"),
        ("got 3", "got 3.", "got 3.5"),
        ("torch 1.4", "torch 1.4.0", "torch 1.40"),
        ("nan", "loss is nan", "in nan_loss.py, 3 nanoseconds"),
        ("overflow", "an overflow", "in site-packages/overflow/check.py"),
        ("overflow", "an overflow", '  File "", line 3, in check_overflow'),
        ("Tensor.cpp:167", "at /a/THCTensor.cpp:167", "at /a/THCTensor.cpp:1670"),
    ],
)
def test_words_mean_themselves(words, matches, does_not):
    assert find_words(words, matches)
    assert not find_words(words, does_not)


PYTEST = """\
=== FAILURES ===
___ test_it ___

    def test_it():
        if False: raise RuntimeError("the bug")
>       assert 1 == 2
E       assert 1 == 2

x.py:3: AssertionError
1 failed in 0.1s
"""
TORCHSCRIPT = """\
RuntimeError: no attribute square:
  File "x.py", line 4
def f(x):
    y = torch.square(x)
        ~~~~~~~~~~~~ <--- HERE
    assert y, "the bug"
"""


@pytest.mark.parametrize(
    "run",
    [
        record(exit_code=1, output=PYTEST),
        failed(TORCHSCRIPT),
        record(exit_code=1, output='| 3 log("the bug")\n', echoes=['| 3 log("the bug")']),
        record(exit_code=1, output="___ test_p[the bug] ___\nFAILED x.py::test_p[the bug] - no\n"),
        failed("AssertionError: Pattern 'the bug' not found in 'other words'"),
    ],
    ids=["pytest", "TorchScript", "any other tool", "a test's name", "expected words"],
)
def test_echoed_source_does_not_match(run):
    assert judged("the bug", run).verdict == "inconclusive"


INNER = "ValueError: the real cause of the failure"
CHAINED = (
    f"{traceback(INNER)}\nThe above exception was the direct cause of the following exception:\n\n"
)
ELASTIC = "site-packages/torch/distributed/launcher/api.py:1"


@pytest.mark.parametrize(
    "run",
    [
        failed(f"BackendCompilerFailed: backend='inductor' raised:\nLoweringException: {INNER}"),
        failed(f'RuntimeError: The following operation failed.\n  File "x.py", line 2\n{INNER}'),
        failed(f"ProcessRaisedException: -- Process 0 terminated:\n{traceback(INNER)}"),
        failed(
            "CalledProcessError: Command 'w' returned non-zero exit status 1.",
            "python3.7/subprocess.py:1",
            children=child(exit_code=1, exception=raised(INNER)),
        ),
        failed("ChildFailedError: \nx.py FAILED", ELASTIC, output=traceback(INNER)),
        failed("AssertionError", children=child(exit_code=1), output=traceback(INNER)),
        record(exit_code=1, output=PYTEST.replace("E       assert 1 == 2", f"E       {INNER}")),
        record(
            exit_code=1,
            exception=raised(BUG).model_copy(update={"traceback": CHAINED + traceback(BUG)}),
        ),
    ],
    ids=["inductor", "TorchScript", "spawn", "subprocess", "torchrun", "assert", "pytest", "from"],
)
def test_a_derived_signature_is_the_innermost_error(run, request):
    assert derive(run.observation) == "the real cause of the failure"
    assert Signature((derive(run.observation),), derived=True).shown_by(run.observation)
    # Of a chain, the script ends with the last error, and the signature is the first.
    assert ending(run.observation) == (BUG if request.node.callspec.id == "from" else INNER)


@pytest.mark.parametrize(
    ("places", "is_the_bug"),
    [
        (["x.py:8", "x.py:2"], True),
        (["x.py:9", "x.py:2", LIBRARY], True),  # an older Python names a statement's last line
        (["x.py:2"], True),
        (["x.py:7", "x.py:2"], False),
        (["y.py:2"], False),
    ],
)
def test_a_derived_signature_has_its_place(places, is_the_bug):
    signature = Signature(
        ("the bug",), derived=True, places=(Place("x.py", 8, 9), Place("x.py", 2, 2))
    )
    assert bool(signature.shown_by(failed(BUG, *places).observation)) == is_the_bug


def test_a_place_is_a_whole_statement():
    source = b"for x in (\n    y):\n    f(x,\n      1)\n    g()\n"
    spans = [(p.first, p.last) for p in (statement_at("x.py", source, n) for n in range(1, 6))]
    assert spans == [(1, 2), (1, 2), (3, 4), (3, 4), (5, 5)]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("", "no code"),
        ('"""Only words."""\n# and a comment', "no code"),
        ("import torch\ndef main(): pass", "defines main"),
        ("def test_a(): pass\ntest_a()", None),
        ("import unittest\nclass TestA:\n    def test_a(self): pass\nunittest.main()", None),
        ("def test(model): pass\nprint(1)", None),
        ("import torch\n@torch.jit.script\ndef f(x): return x", None),
        ("import torch", None),
    ],
)
def test_scripts_that_test_nothing(source, words):
    why = why_nothing_runs(source.encode())
    assert words in why if words else why is None
