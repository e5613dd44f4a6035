"""What values from the CPU's kernels can and cannot decide."""

import pytest
from records import failed, judged, record

from torchrepro.evidence.records import LayerEvent, Raised

COMPUTED = ("hooked ops", "computed kernels", "read values")
REFUSED = "refused embedding at x.py:2: index out of range in self"


def events(*lines):
    return [LayerEvent(kind=line.split()[0], detail=line.partition(" ")[2]) for line in lines]


def passed(*lines):
    return record(exit_code=0, gpus=1, events=events(*COMPUTED, *lines))


@pytest.mark.parametrize(
    ("run", "match", "verdict", "words"),
    [
        (passed(), "the bug", "absent", "computed on the CPU"),
        (passed(), "If capturable=False, steps", "absent", ""),
        (passed("answered svd"), "the bug", "inconclusive", "svd ran only up to its vendor library"),
        (passed("checked x.py:3"), "the bug", "inconclusive", "checks values (x.py:3)"),
        (passed(), "loss: nan", "inconclusive", "depend on values"),
        (passed(), "equal: False", "inconclusive", "depend on values"),
        (passed(), "CUSOLVER_STATUS_INTERNAL_ERROR", "inconclusive", "vendor library"),
        (passed(), "cuFFT error", "inconclusive", "vendor library"),
        (passed(), "No execution plans support the graph", "inconclusive", "vendor library"),
        (passed(), "cuDNN graph failed to build", "inconclusive", "vendor library"),
        (passed(), "Duplicate GPU detected", "inconclusive", "vendor library"),
        (passed(), "failed to launch the kernel", "inconclusive", "vendor library"),
        (passed(), "Kernel size can't be greater than", "absent", ""),
        (passed("timed x.py:2"), "the bug", "absent", "times between CUDA events are made up"),
        (passed("timed x.py:2"), "12.5", "inconclusive", "may be times"),
        (passed("timed x.py:2", "paced x.py:3"), "the bug", "inconclusive", "x.py:3 depends on a time"),
        (passed("timed x.py:2", "worded x.py:3\nslow"), "slow", "inconclusive", "x.py:3 depends on a time"),
        (passed("timed x.py:2", "worded x.py:3\nslow"), "the bug", "absent", ""),
        (passed(), "not permitted when stream is capturing", "inconclusive", "vendor library"),
        (passed(REFUSED), "out of range", "inconclusive", "would raise a device-side assert"),
        (passed(REFUSED, "readback it"), "the bug", "inconclusive", "CPU kernel refused"),
        (passed("uncomputed fold: why", "readback it"), "x", "inconclusive", "compute fold: why"),
        (failed("OSError: the bug", events=events(*COMPUTED, "checked x.py:3")), "the bug", "reproduced", ""),
        (record(signal="SIGSEGV", events=events("answered svd")), "SIGSEGV", "inconclusive", "cut svd short"),
    ],
)  # fmt: skip
def test_one_run(run, match, verdict, words):
    judgement = judged(match, run)
    assert judgement.verdict == verdict
    assert words in judgement.reason


@pytest.mark.parametrize(
    ("line", "verdict"),
    [("checked x:3", "absent"), ("answered svd", "absent"), (REFUSED, "inconclusive")],
)
def test_a_bug_that_has_shown_earns_absent_but_for_a_refusal(line, verdict):
    assert (
        judged("the bug", passed(line), known=[failed("OSError: the bug", gpus=1)]).verdict
        == verdict
    )


@pytest.mark.parametrize(
    ("file", "line", "error", "verdict"),
    [
        ("x.py", "assert ok, 'the bug'", "AssertionError: the bug", "inconclusive"),
        ("x.py", "raise ValueError('the bug')", "ValueError: the bug", "inconclusive"),
        ("x.py", "if not ok: raise ValueError(why)", "ValueError: the bug", "inconclusive"),
        ("x.py", "torch.linalg.inv(x)", "RuntimeError: the bug is singular", "inconclusive"),
        ("site-packages/torch/testing/_comparison.py", "", "AssertionError: the bug", "inconclusive"),
        ("site-packages/torch/autograd/gradcheck.py", "", "GradcheckError: the bug", "inconclusive"),
        ("x.py", "x.view(3)", "RuntimeError: the bug", "absent"),
        ("site-packages/torch/optim/adam.py", "", "AssertionError: the bug", "absent"),
    ],
)  # fmt: skip
def test_a_failed_check_of_cpu_values_earns_no_absent(file, line, error, verdict):
    kind, message = error.split(": ")
    frame = f'  File "{file}", line 3, in f\n    {line}\n'
    traceback = f"Traceback (most recent call last):\n{frame}{error}\n"
    raised = Raised(type=kind, message=message, traceback=traceback)
    sighting = record(exit_code=1, exception=raised, gpus=1, events=events(*COMPUTED))
    assert judged("the bug", sighting).verdict == "reproduced"
    assert judged("the bug", passed("checked x.py:3"), known=[sighting]).verdict == verdict
