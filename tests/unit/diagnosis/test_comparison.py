"""What a comparison makes of two sides. The records are made by hand, to set their noise."""

import itertools
import json
import random
from xml.etree import ElementTree

import pytest
from records import failed, judged, record

from torchrepro.diagnosis.comparison import compare
from torchrepro.errors import UsageError
from torchrepro.evidence.records import Cost, Limits, Printed, Resources, Stall, Standing
from torchrepro.probing.prober import Result
from torchrepro.probing.request import Request
from torchrepro.report import symptom_report
from torchrepro.report.command_line import CommandLine
from torchrepro.report.page import page_of_a_run
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.settings.case import Case
from torchrepro.settings.settings import Settings
from torchrepro.stacks.catalogue import find_release
from torchrepro.stacks.spec import StackSpec
from torchrepro.verdicts.signatures import Signature
from torchrepro.verdicts.symptoms.costs import chance_of
from torchrepro.verdicts.symptoms.error import ErrorSymptom
from torchrepro.verdicts.symptoms.watch import VARIABLE

SCRIPT = Reproducer("x.py", (), {"x.py": b"a = rand()\nb = f(a)\nprint(b)\n"}, frozenset())
GOOD, BAD = StackSpec(find_release("1.4")), StackSpec(find_release("1.6"))
MB = 1_000_000


def ran(*texts, seconds=0.1, memory=MB, cuda=0, **seen):
    printed = tuple(
        Printed(place=f"x.py:{n}", code=f"print(v{n})", texts=(str(text),))
        for n, text in enumerate(texts, 1)
    )
    cost = Cost(seconds=seconds, wall_seconds=seconds, memory=memory, cuda_memory=cuda)
    resources = Resources(peak_memory=memory, cpu_seconds=1)
    return record(exit_code=0, printed=printed, cost=cost, resources=resources, **seen)


def hung(statement="f(a)", **stall):
    where = {"stood_for": 30, "place": "x.py:2", "statement": statement} | stall
    stacks = Standing(command="python x.py", stacks='File "x.py", line 2 in <module>')
    return record(timed_out_after=30, stall=Stall(processes=(stacks,), **where))


def killed(**seen):
    made = record(signal="SIGKILL", out_of_memory=True, **seen)
    limits = Limits(seconds=300, memory=8000 * MB)
    return made.model_copy(update={"setup": made.setup.model_copy(update={"limits": limits})})


class Sides:
    """A side is a record, or a function from the attempt and the watch to one."""

    def __init__(self, good, bad):
        self.good, self.bad, self.made = good, bad, []

    def run(self, request, attempt=0):
        side = self.good if request.stack == GOOD else self.bad
        watch = json.loads(request.script.env.get(VARIABLE, "{}"))
        self.made.append(made := side(attempt, watch) if callable(side) else side)
        return Result(self.judge(request, made), made)

    def judge(self, request, *runs):
        return judged(request.symptom, *runs, known=self.made)

    def say_once(self, message):
        pass


def compared(good, bad, match=(), **settings):
    request = Request(SCRIPT, BAD, symptom=ErrorSymptom(Signature(match)))
    return compare(Sides(good, bad), Case("x", Settings(match=match, **settings), request, GOOD))


def outcome(*sides, **options):
    found = compared(*sides, **options)
    is_the_bug = found.judgement.verdict == "reproduced"
    return found.request.symptom.name if is_the_bug else found.judgement.verdict


def drawing(make, seed=0):
    chance = random.Random(seed)
    return lambda attempt, watch: make(chance)


CRASH = record(signal="SIGSEGV")
REFUSAL = failed("ValueError: the tensor is empty, so it has no item", "x.py:2")
ERROR = failed("RuntimeError: the sizes of a and b do not fit", "x.py:2")


@pytest.mark.parametrize(
    ("good", "bad", "expected"),
    [
        (ran(), ran(), "absent"),
        (ran("1.0"), ran("1.00001"), "absent"),
        (ran(1), ran(2), "output"),
        (ran(1), ran(1, "MISMATCH"), "output"),
        (ran(1), ran(2, seconds=9, memory=900 * MB), "output"),
        (ran(1, printed_rest="5"), ran(1, printed_rest="5"), "absent"),
        (ran(1, printed_rest="5"), ran(1, printed_rest="6"), "inconclusive"),
        (ran(), ERROR, "error"),
        (REFUSAL, CRASH, "error"),
        (CRASH, REFUSAL, "inconclusive"),
        (ERROR, ERROR, "inconclusive"),
        (failed("RuntimeError: a and b cannot be multiplied", "x.py:2"), ERROR, "inconclusive"),
        (failed("ValueError: this dtype is not supported", "x.py:1"), ERROR, "inconclusive"),
        (failed("ModuleNotFoundError: No module named 'six'"), ERROR, "inconclusive"),
        (failed("AttributeError: module 'torch' has no attribute 'f'"), CRASH, "inconclusive"),
        (ran(), failed("ModuleNotFoundError: No module named 'six'"), "inconclusive"),
        (REFUSAL, ran(), "inconclusive"),
        (ran(), hung(), "hang"),
        (REFUSAL, hung(), "hang"),
        (hung(stood_for=0), hung(), "inconclusive"),
        (ran(), hung(stood_for=0, excuse="compiling"), "inconclusive"),
        (ran(), ran(seconds=0.3), "absent"),
        (ran(seconds=9), ran(), "absent"),
        (ran(), ran(seconds=2), "time"),
        (ran(seconds=1), ran(seconds=2.5), "inconclusive"),
        (ran(gpus=1), ran(gpus=1, seconds=9, memory=900 * MB), "absent"),
        (ran(), ran(memory=60 * MB), "absent"),
        (ran(), ran(memory=900 * MB, seconds=0.7), "memory"),
        (ran(), ran(memory=250 * MB, seconds=9), "time"),
        (ran(gpus=1), ran(gpus=1, cuda=900 * MB), "memory"),
        (ran(), killed(imported_torch=True), "memory"),
        (ran(), killed(), "inconclusive"),
        (ran(memory=7000 * MB), killed(imported_torch=True), "inconclusive"),
    ],
)
def test_the_strongest_difference_is_the_symptom(good, bad, expected):
    assert outcome(good, bad) == expected


def test_other_differences_are_named():
    found = compared(ran(1), ran(2, seconds=9))
    assert found.remarks == ("It also differs in time (9.00 s against 0.10 s).",)


def test_absent_says_what_was_compared():
    reason = compared(ran("a 1", "3 ms"), ran("a 1", "5 ms")).judgement.reason
    assert all(words in reason for words in ("2 prints", "1 value", "time (", "memory ("))


def test_a_named_symptom_is_the_only_one_and_may_be_smaller():
    assert outcome(ran(1, seconds=1), ran(2, seconds=1.5), symptom="time") == "time"
    assert outcome(ran(1), ran(2), symptom="memory") == "absent"
    assert outcome(ran(), ERROR, symptom="time") == "inconclusive"
    assert outcome(REFUSAL, ran(), symptom="output") == "output"
    with pytest.raises(UsageError, match="virtual GPUs"):
        compared(ran(gpus=1), ran(gpus=1), symptom="time")
    with pytest.raises(UsageError, match="Drop one"):
        compared(ran(), ran(), match=("words",), symptom="hang")


def test_given_words_decide_and_the_good_side_is_remarked_on():
    assert outcome(ran(1), ran(2), match=("do not fit",)) == "absent"
    assert "shows those words too" in compared(ERROR, ERROR, match=("do not fit",)).remarks[0]
    found = compared(REFUSAL, ERROR, match=("do not fit",))
    assert judged(found.request.symptom, REFUSAL).verdict == "absent"


@pytest.mark.parametrize(
    ("good", "bad", "third", "verdict"),
    [
        (ran(1, 5), ran(2, 5), ran(1, 6), "absent"),
        (ran(1), ran(2), ran(2), "reproduced"),
        (ran(1), ran(2), ran(3), "inconclusive"),
        (ran(1, 1), ran(2, 2), ran(1, 2), "inconclusive"),
        (ran(1), ran(2), ERROR, "inconclusive"),
        (REFUSAL, CRASH, REFUSAL, "absent"),
        (REFUSAL, CRASH, ERROR, "inconclusive"),
        (ran(), hung(), hung("g(a)"), "inconclusive"),
        (ran(), hung(), ran(), "absent"),
        (ran(), ran(seconds=9), ran(seconds=0.3), "absent"),
        (ran(), ran(seconds=9), ran(seconds=1.5), "inconclusive"),
        (ran(), ran(seconds=9), ran(seconds=6), "reproduced"),
    ],
)
def test_a_third_release_is_judged_by_the_symptom(good, bad, third, verdict):
    assert judged(compared(good, bad).request.symptom, third).verdict == verdict


@pytest.mark.parametrize(
    "make",
    [
        lambda chance: ran(chance.random(), chance.random() < 0.5, chance.randrange(3)),
        lambda chance: ran(*["again"] * chance.randrange(1, 4)),
        lambda chance: ran(seconds=chance.lognormvariate(0, 1)),
        lambda chance: chance.choice([ERROR, ran(), ran()]),
    ],
)
def test_sides_that_differ_only_by_chance_are_not_told_apart(make):
    verdicts = [outcome(drawing(make, 2 * n), drawing(make, 2 * n + 1)) for n in range(100)]
    assert {*verdicts} <= {"absent", "inconclusive"}


def test_a_wrong_result_shows_through_unseeded_draws():
    def twice(chance):
        return ran(*[chance.random()] * 2)

    def unequal(chance):
        return ran(chance.random(), chance.random())

    def with_nan(chance):
        return ran(chance.sample([chance.random(), float("nan")], 2))

    assert outcome(drawing(twice), drawing(unequal)) == "output"
    assert outcome(ran("error 0.0"), drawing(lambda c: ran(f"error {c.random()}"))) == "output"
    assert outcome(drawing(lambda c: ran([c.random(), c.random()])), drawing(with_nan)) == "output"


def test_a_seed_whose_draws_changed_proves_nothing_but_a_check_still_does():
    def side(stream, *more):
        def run(attempt, watch):
            seed = f"{stream}{attempt if watch.get('reseeded') else 0}"
            return ran(random.Random(seed).random(), *more, draws=seed)

        return run

    assert "other draws" in compared(side("a"), side("b")).judgement.reason
    assert outcome(side("a"), side("b")) == "inconclusive"
    assert outcome(side("a", True), side("b", False)) == "output"
    assert outcome(ran(0.25, draws="a"), ran(0.75, draws="a")) == "output"


def test_the_rank_test_is_exact():
    values = range(7)
    splits = [(high, [*{*values} - {*high}]) for high in itertools.combinations(values, 3)]
    for high, low in splits:
        as_ordered = sum(sum(other) >= sum(high) for other, _ in splits)
        assert chance_of(high, low) == pytest.approx(as_ordered / len(splits))


def report(good, bad):
    found = compared(good, bad)
    return page_of_a_run(found, CommandLine("run", "x.py"), "x.svg")


def test_reports_show_the_lines_the_stacks_or_the_costs():
    assert "same    same\n```2  | ```1\n````" in report(ran("same\n```1"), ran("same\n```2"))
    assert 'File "x.py", line 2 in <module>' in report(ran(), hung())
    assert "| 1.6.0 | 5 | 2.00 s |" in report(ran(), ran(seconds=2))
    found = compared(ran(), killed(imported_torch=True))
    plot = ElementTree.fromstring(symptom_report.plot(found.request, found.samples))
    assert {"1.4.0", "1.6.0", "8.0 GB"} <= {*plot.itertext()}
