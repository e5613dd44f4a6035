"""Which call is named, from two runs' records."""

from torchrepro.evidence.records import Call, Value
from torchrepro.explain.call_pairs import origins, paired


def ints(checksum, form="int64[2]"):
    return Value(form=form, checksum=checksum)


def floats(number):
    return Value(form="float32[2]", checksum=hash(number), projections=(number, number, number))


def run(*calls):
    """Each is a name, its line, its inputs, and its output or other fields."""
    return [
        Call(
            number=at,
            name=name,
            place=f"bug.py:{line}",
            inputs=inputs,
            **(end if isinstance(end, dict) else {"outputs": [end]}),
        )
        for at, (name, line, inputs, end) in enumerate(calls, 1)
    ]


def printed(line, value):
    return "print", line, [value], {"outputs": []}


def named(bad, good, line=None):
    pairs = paired(bad, good, lambda warning: "the bug" in warning)
    found = origins(pairs, line and f"bug.py:{line}", lambda call: "the bug" in call.error)
    return [(each.bad.name, each.is_certain, each.is_guessed) for each in found]


def test_an_earlier_difference_that_does_not_lead_to_the_symptom_is_passed_over():
    def side(unrelated, wrong):
        return run(
            ("gt", 1, [ints(0)], ints(unrelated)),
            printed(1, ints(unrelated)),
            ("argmax", 2, [ints(0)], ints(wrong)),
            ("add", 3, [ints(wrong)], ints(wrong + 1)),
            ("sort", 4, [ints(0)], ints(unrelated + 50)),
            printed(5, ints(wrong + 1)),
        )

    assert named(side(1, 10), side(2, 20), line=5) == [("argmax", True, False)]


def test_rounding_on_the_way_does_not_hide_the_call_that_is_wrong():
    def side(rounded, result):
        return run(
            ("exp", 1, [floats(1.0)], floats(rounded)),
            ("pool", 2, [floats(rounded)], floats(result)),
            printed(3, floats(result)),
        )

    assert named(side(2.0, 5.0), side(2.0000001, 7.0), line=3) == [
        ("pool", False, False),
        ("exp", True, False),
    ]


def test_a_failing_call_is_tried_before_the_one_that_changed_its_argument():
    bad = run(
        ("gt", 1, [ints(0)], ints(1, "bool[2]")),
        ("sub", 2, [ints(1, "bool[2]")], {"error": "the bug"}),
    )
    good = run(
        ("gt", 1, [ints(0)], ints(1, "uint8[2]")), ("sub", 2, [ints(1, "uint8[2]")], ints(3))
    )
    assert named(bad, good) == [("sub", False, False), ("gt", True, False)]


def test_other_draws_are_not_blamed_for_what_is_computed_from_them():
    def side(drawn, *more):
        return run(("rand", 1, [], {"outputs": [floats(drawn)], "by_chance": True}), *more)

    def computing(drawn):
        return side(
            drawn, ("sum", 2, [floats(drawn)], floats(2 * drawn)), printed(3, floats(2 * drawn))
        )

    assert named(computing(1.0), computing(3.0), line=3) == [("sum", False, False)]
    only_read = [side(drawn, printed(2, floats(drawn))) for drawn in (1.0, 3.0)]
    assert named(*only_read, line=2) == [("rand", True, False)]


def test_calls_that_only_one_releases_python_makes_do_not_upset_the_pairing():
    bad = run(
        ("ones", 1, [], ints(0)),
        ("contiguous", 2, [ints(0)], ints(0)),
        ("max", 2, [ints(0)], ints(1)),
        printed(3, ints(1)),
    )
    good = run(("ones", 1, [], ints(0)), ("max", 2, [ints(0)], ints(2)), printed(3, ints(2)))
    assert named(bad, good, line=3) == [("max", True, False)]


def test_a_backward_step_takes_the_error_of_its_pass_and_comes_before_it():
    def side(of_the_pass, of_the_step):
        step = {"within": 1, "node": "MaxBackward", **of_the_step}
        return run(("backward", 2, [ints(0)], of_the_pass), ("backward of max", 1, [ints(5)], step))

    found = named(side({"error": "the bug"}, {}), side({"outputs": []}, {"outputs": [ints(1)]}))
    assert found == [("backward of max", True, False)]


def test_a_difference_that_no_data_ties_to_the_symptom_is_a_guess():
    sides = [run(("max", 1, [ints(0)], ints(each))) for each in (1, 2)]
    assert named(*sides, line=2) == [("max", True, True)]
    assert named(sides[0], sides[0], line=2) == []


def test_a_shape_that_is_printed_leads_to_the_last_call_that_differs():
    bad = run(("flatten", 1, [ints(0)], ints(1, "int64[1]")), printed(1, ints(1, "list[1]")))
    good = run(("flatten", 1, [ints(0)], ints(1, "int64[]")), ("print", 1, [], {"outputs": []}))
    assert named(bad, good, line=1) == named(good, bad, line=1) == [("flatten", True, True)]


def test_a_warning_counts_only_if_it_is_the_bug():
    def side(*warnings):
        return run(("max", 1, [ints(0)], {"outputs": [ints(1)], "warnings": warnings}))

    assert named(side("max is deprecated"), side()) == []
    assert [name for name, *_ in named(side("the bug"), side())] == ["max"]
