"""The matrix, on made-up releases."""

import json

import pytest
from records import raised, record
from worlds import fails, passes

from torchrepro import api
from torchrepro.evidence.records import Observation, Printed, TestOutcome
from torchrepro.matrix.series import partings, printout_of
from torchrepro.probing.test_outcomes import outcomes_from
from torchrepro.stacks import additions
from torchrepro.stacks.lean.needs import Needs

A, B = "test_x.py::test_a", "test_x.py::test_b"


@pytest.fixture
def suite(world, monkeypatch):
    """Takes a function from a probe to its tests' errors, with None for a pass."""
    monkeypatch.setattr(additions, "choose_wheels", lambda *_, **__: [])
    monkeypatch.setattr(
        "torchrepro.stacks.stack.needs_of_packages", lambda *_, **__: Needs(None, frozenset())
    )
    world.write("test_x.py", "def test_a(): pass\ndef test_b(): pass\n")

    def run(errors_of, torch="1.13.0,1.13.1", **options):
        def behaviour(probe):
            only = json.loads(probe.reproducer.launcher[-1]).get("only")
            errors = {
                t: e for t, e in errors_of(probe).items() if not only or t in only or "::" not in t
            }
            tests = [
                TestOutcome(
                    test=t,
                    outcome="failed" if e else "passed",
                    error=e and raised(e, "test_x.py:2"),
                )
                for t, e in errors.items()
            ]
            return Observation(exit_code=int(any(errors.values())), tests=tests)

        world.behaviour = behaviour
        return api.matrix("test_x.py", torch=torch, **options)

    return run


def is_new(probe):
    return probe.stack.torch == "1.13.1"


def test_neighbouring_releases_get_the_command_that_explains_them(suite):
    found = suite(lambda probe: {A: None, B: (is_new(probe) and "RuntimeError: no") or None})
    assert found.changes == (api.TestChange(B, "1.13.0", "1.13.1", "torch", "test_x.py:2"),)
    assert f"torchrepro explain {B} --good 1.13.0 --bad 1.13.1" in found.summary


def test_a_failure_that_does_not_repeat_is_blamed_on_nothing(suite):
    found = suite(
        lambda probe: {B: "AssertionError: " if is_new(probe) and not probe.attempt else None}
    )
    assert (found.exit_code, found.changes, found.flaky) == (1, (), (B,))


def test_a_failure_that_repeats_five_times_of_six_is_blamed_on_nothing(suite):
    found = suite(
        lambda probe: {B: "AssertionError: " if is_new(probe) and probe.attempt < 5 else None}
    )
    assert (found.changes, found.flaky) == ((), (B,))


def test_a_test_that_fails_only_after_another_is_repeated_in_the_whole_suite(suite):
    def errors_of(probe):
        is_whole = probe.reproducer.launcher[-1] == "{}"
        return {A: None, B: "KeyError: 1" if is_new(probe) and is_whole else None}

    assert [each.component for each in suite(errors_of).changes] == ["torch"]


def test_the_tests_of_a_file_that_one_release_cannot_import_fail_there(suite):
    gone = "ModuleNotFoundError: No module named 'distutils'"
    found = suite(lambda probe: {"test_x.py": gone} if is_new(probe) else {A: None, B: None})
    assert found.tests == {test: {"1.13.0": "passed", "1.13.1": "failed"} for test in (A, B)}
    assert [each.test for each in found.changes] == [A, B]


def test_a_package_that_every_release_lacks_is_our_set_ups_fault(suite):
    found = suite(lambda probe: {A: None, B: "ModuleNotFoundError: No module named 'rare'"})
    assert (found.exit_code, found.doubt, found.tests[B]["1.13.0"]) == (125, "setup", "not run")


def test_a_repeated_matrix_runs_nothing(suite, world):
    suite(lambda probe: {A: None})
    assert (suite(lambda probe: {A: None}).exit_code, len(world.probes)) == (0, 2)


def test_a_run_that_was_cut_short_fails_no_test_and_an_old_junit_file_goes(world):
    script, xml = world.write("train.py", "print(1)"), world.folder / world.write("j.xml", "old")
    world.by_release({"1.13.1": Observation(timed_out_after=9)})
    found = api.matrix(script, first="1.13", last="1.13", junit=xml)
    assert (found.exit_code, found.tests[script]) == (
        125,
        {"1.13.0": "passed", "1.13.1": "not run"},
    )
    assert "<error" in xml.read_text()
    with pytest.raises(api.UsageError, match="Name the releases"):
        api.matrix(script, junit=xml)
    assert not xml.exists()


def test_junit_replaces_no_source_file(world):
    script = world.write("train.py", "print(1)")
    with pytest.raises(api.UsageError, match="would replace"):
        api.matrix(torch="1.13", junit=script)
    assert (world.folder / script).read_text() == "print(1)"


def test_pytest_failing_after_its_tests_is_a_failure(suite, world):
    suite(lambda probe: {A: None})
    world.behaviour = lambda probe: Observation(
        signal="SIGABRT", tests=[TestOutcome(test=A, outcome="passed")]
    )
    found = api.matrix("test_x.py", torch="1.13", fresh=True)
    assert (found.exit_code, found.tests["(pytest itself)"]) == (1, {"1.13.1": "failed"})


def test_only_the_last_try_of_a_test_counts():
    error = {"type": "AssertionError", "message": "", "traceback": ""}
    steps = ["started", "raised", "rerun", "finished", "started", "finished"]
    log = "\n".join(json.dumps({"test": A, "outcome": each, "error": error}) for each in steps)
    assert [each.outcome for each in outcomes_from(log, str)] == ["passed"]


def printing(*lines, **seen):
    return passes(printed=(Printed(place="train.py:3", code="print(loss)", texts=lines),), **seen)


@pytest.mark.parametrize(
    ("with_equal_draws", "cause"),
    [
        (lambda value: printing("step 0 loss 1.000", "step 5 loss 0.700"), "draws"),
        (lambda value: printing("step 0 loss 1.000", f"step 5 loss {value}"), "computation"),
        (lambda value: printing("step 0 loss 1.000", f"step 5 loss {value}", equal_draws={"missed_some": True}), "unknown"),
        (lambda value: printing("step 0 loss 1.000", f"step 5 loss {value}", equal_draws={"samples": [value]}), "unknown"),
        (lambda value: printing("step 0 loss 1.000", "step 5 loss 0.700", equal_draws={"dropout": [value]}), "unknown"),
        (lambda value: fails(), "unknown"),
    ],
)  # fmt: skip
def test_why_two_trainings_part(world, with_equal_draws, cause):
    def behaviour(probe):
        value = "0.500" if is_new(probe) else "0.600"
        if "TORCHREPRO_EQUAL_DRAWS" in probe.reproducer.env:
            return with_equal_draws(value)
        return printing("step 0 loss 1.000", f"step 5 loss {value}", draws="7")

    world.behaviour = behaviour
    found = api.matrix(world.write("train.py", "print(1)"), torch=["1.13.0", "1.13.1"])
    assert found.partings == (api.Parting("1.13.0", "1.13.1", "loss", "train.py:3", 5, cause),)


@pytest.mark.parametrize(
    ("one", "other", "step"),
    [
        ("it 1 loss 2.5000|it 2 loss 2.0000", "it 1 loss 2.5001|it 2 loss 2.0000", None),
        ("it 1 loss 2.5, time 3.1s|it 2 loss 2.0, time 1.0s", "it 1 loss 2.5, time 9.9s|it 2 loss 2.0, time 1.0s", None),
        ("it 10 loss 2.5|it 20 loss 2.0", "it 10 loss 2.5|it 20 loss nan", 20),
        ("it 10 loss 2.5|it 20 loss 2.0", "it 10 loss 2.5|it 20 loss 2.1", 20),
        ("score 0.900 converged", "score 0.100 diverged", 1),
        ("tensor(0.91)", "tensor(0.91, dtype=torch.float64)", None),
        ("tensor(0.5, requires_grad=True)", "tensor(nan)", 1),
        ("lr 1e-05|lr 1e-05", "lr 1e-05|lr 2e-05", 2),
        ("loss 0.0001|loss 0.0001", "loss 0.0002|loss 0.0001", 1),
        ("loss 2.5|loss 2.0|loss 1.5", "loss 2.5|loss 2.0", 3),
        ("it 1 loss 2.5|it 2 loss 2.0", "it 1 loss 2.5", 2),
        ("it 1 right 50 loss 2.5|it 2 right 60 loss 2.0", "it 1 right 50 loss 2.5|it 2 right 61 loss 2.0", 2),
        ("right 50 loss 2.5|right 60 loss 2.0", "right 50 loss 2.5|right 61 loss 2.0", 60),
    ],
)  # fmt: skip
def test_where_two_printouts_part(one, other, step):
    sides = (
        printout_of(record(printed=printing(*each.split("|")).printed)) for each in (one, other)
    )
    assert [each.step for each in partings(*sides, 0.001)][:1] == [step] * (step is not None)
