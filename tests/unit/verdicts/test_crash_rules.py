"""A crash on virtual GPUs is the bug only when our own code is ruled out."""

import pytest
from records import failed, judged, raised, record

from torchrepro.evidence.records import Child, Crash, LayerEvent, NativeFrame
from torchrepro.verdicts.outcomes import Outcomes

HOOKED = (LayerEvent(kind="hooked", detail="ops"), LayerEvent(kind="computed", detail="kernels"))
READ_GARBAGE = (LayerEvent(kind="readback", detail="a copy to the host"),)


def crashed(line=3, library="libtorch_cpu.so", gpus=1, **seen):
    python = f'  File "x.py", line {line} in <module>' if line else ""
    crash = Crash(python=python, native=(NativeFrame(library=library, function="f"),))
    return record(gpus=gpus, signal="SIGABRT", crash=crash, **seen)


def without_the_hook(run):
    return run.model_copy(update={"setup": run.setup.model_copy(update={"control": "no hook"})})


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (crashed(output="corrupted double-linked list\n"), "on a damaged heap"),
        (crashed(output="free(): invalid pointer\n"), "on a damaged heap"),
        (crashed(line=0), "while it shut down"),
        (crashed(library="libcudnn.so.9"), "in libcudnn.so.9, which had no real driver"),
    ],
)
def test_a_crash_that_the_layer_may_have_caused_is_never_the_bug(run, words):
    judgement = judged("Aborted", run, known=[without_the_hook(run)], ignore_values=True)
    assert (judgement.verdict, judgement.doubt.kind) == ("inconclusive", "gpu_layer")
    assert words in judgement.reason


def test_with_no_gpu_a_damaged_heap_is_the_scripts():
    run = crashed(gpus=0, line=0, output="corrupted double-linked list\n")
    assert judged("Aborted", run).verdict == "reproduced"


def test_an_error_stands_when_the_process_then_crashes_on_its_way_out():
    run = crashed(line=0, exception=raised("RuntimeError: the bug"), events=HOOKED)
    assert judged("the bug", run).verdict == "reproduced"


@pytest.mark.parametrize(
    ("control", "verdict"),
    [
        (crashed(), "reproduced"),
        (crashed(events=READ_GARBAGE), "reproduced"),
        (crashed(line=2), "inconclusive"),
        (record(gpus=1, exit_code=0), "inconclusive"),
    ],
)
def test_a_crash_must_happen_at_the_same_line_without_the_hook(control, verdict):
    run = crashed(events=HOOKED)
    assert judged("Aborted", run, ignore_values=True).wants == (run, "no hook")
    assert judged("Aborted", run, known=[without_the_hook(control)]).verdict == verdict


def test_so_must_a_workers():
    died = "RuntimeError: DataLoader worker (pid 7) is killed by signal: Segmentation fault."
    assert judged("killed by signal", failed(died, gpus=1, events=HOOKED)).wants


def test_and_a_childs_whatever_its_parent_makes_of_it():
    child = Child(command="worker", signal="SIGABRT")
    run = failed("AssertionError: it failed", gpus=1, events=HOOKED, children=(child,))
    assert judged("it failed", run).wants == (run, "no hook")


def test_a_failed_check_beside_a_crash_still_needs_its_own_control():
    seen = {"gpus": 1, "children": (Child(command="worker", signal="SIGABRT"),)}
    read = LayerEvent(kind="read", detail="values")
    run = failed("AssertionError: it failed", events=(*HOOKED, read), **seen)
    control = without_the_hook(failed("AssertionError: it failed", **seen))
    assert judged("it failed", run, known=[control]).wants == (run, "other kernels")


@pytest.mark.parametrize(("events", "status"), [(HOOKED, "not run"), ((), "failed")])
def test_a_table_runs_no_control(events, status):
    assert Outcomes(crashed(events=events), is_a_suite=False).of("x.py").status == status
