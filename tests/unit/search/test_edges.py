"""The edge search, against worlds where the truth is known."""

import math
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchrepro.search.edges import Edges, Search, flake_rate, transitions
from torchrepro.search.expected_probes import probes_after_each
from torchrepro.search.survey import landmarks, next_refinement
from torchrepro.verdicts.judge import combined


@st.composite
def worlds(draw):
    """A size, the bad run's first and last point, one point within it, and the cheap points."""
    size = draw(st.integers(1, 130))
    first, bad, last = sorted(draw(st.integers(0, size - 1)) for _ in range(3))
    return size, first, last, bad, draw(st.sets(st.integers(0, size - 1)))


def searched(search, probe, known):
    samples = {index: list(runs) for index, runs in known.items() if runs}
    while (index := search.next_probe(samples)) is not None:
        verdict = probe(index, samples)
        samples.setdefault(index, []).append(verdict)
    return samples


def truth(first, last, unclear=()):
    def probe(index, samples):
        if index in unclear:
            return "inconclusive"
        return "reproduced" if first <= index <= last else "absent"

    return probe


def exact(size, first, last):
    return Edges(first - 1 if first else None, first, last, last + 1 if last + 1 < size else None)


@given(worlds())
def test_given_a_bad_point_the_edges_are_exact_within_the_budget(world):
    size, first, last, bad, cheap = world
    search = Search(size, bad, is_cheap=cheap.__contains__)
    samples = searched(search, truth(first, last), {})

    assert search.edges(samples) == exact(size, first, last)
    assert len(samples) <= 2 * math.ceil(math.log2(size)) + 4
    sides = {index for pair in transitions(samples) for index in pair}
    assert all(len(samples[index]) >= 2 for index in sides)
    # The test for flakiness repeats only what has been probed already, and six times at most.
    confirmed = len(samples) + len(sides | {first, last})
    assert sum(map(len, samples.values())) <= confirmed + 6


@given(worlds())
def test_a_single_bad_point_is_found_unaided(world):
    size, _, _, bad, cheap = world
    search = Search(size, is_cheap=cheap.__contains__)
    assert search.edges(searched(search, truth(bad, bad), {})) == exact(size, bad, bad)


@given(worlds(), st.sets(st.integers(0, 129)))
def test_inconclusive_points_widen_the_edges_and_never_misplace_them(world, unclear):
    size, first, last, bad, cheap = world
    unclear -= {bad}
    search = Search(size, bad, is_cheap=cheap.__contains__)
    edges = search.edges(searched(search, truth(first, last, unclear), {}))

    assert edges.good_before is None or edges.good_before < first
    assert first <= edges.first_bad <= edges.last_bad <= last
    assert edges.good_after is None or edges.good_after > last
    if len(unclear) <= 3:
        clear = [index for index in range(size) if index not in unclear]
        assert edges.good_before == max((i for i in clear if i < first), default=None)
        assert edges.first_bad == min(i for i in clear if i >= first)
        assert edges.good_after == min((i for i in clear if i > last), default=None)


def test_a_long_stretch_without_the_api_is_not_probed_whole():
    search = Search(53, 45)
    samples = searched(search, truth(0, 47, unclear=range(40)), {})
    assert search.edges(samples) == Edges(None, 40, 47, 48)
    assert len(samples) <= search.budget


@given(worlds(), st.integers(0, 40))
def test_a_search_resumes_and_a_finished_one_asks_nothing(world, cut):
    size, first, last, bad, cheap = world
    probe, partial = truth(first, last, {first - 1, last + 2}), {}
    search = Search(size, bad, is_cheap=cheap.__contains__)
    while cut and (index := search.next_probe(partial)) is not None:
        partial.setdefault(index, []).append(probe(index, partial))
        cut -= 1
    resumed = searched(Search(size, bad), probe, partial)

    assert search.edges(resumed) == search.edges(searched(search, probe, {}))
    assert search.next_probe(resumed) is None


@given(worlds(), st.sets(st.integers(0, 129), max_size=5), st.integers(1, 4), st.integers())
def test_flaky_points_never_put_the_bug_where_it_is_not(world, unclear, repeat, seed):
    size, first, last, bad, _ = world
    chance, honest = random.Random(seed), truth(first, last, unclear - {bad})

    def probe(index, samples):
        verdict = honest(index, samples)
        return "absent" if verdict == "reproduced" and chance.random() < 0.5 else verdict

    search = Search(size, bad, repeat)
    samples = searched(search, probe, {bad: ["reproduced", "absent"]})
    edges = search.edges(samples)

    assert first <= edges.first_bad <= edges.last_bad <= last
    assert flake_rate(samples) is not None
    for good in (edges.good_before, edges.good_after):
        assert good is None or len(samples[good]) >= 4


def test_a_miss_beside_an_edge_is_overturned_by_the_second_run():
    search = Search(9, 4)
    known = {4: ["reproduced"], 3: ["absent"]}
    assert search.edges(searched(search, truth(1, 5), known)) == Edges(0, 1, 5, 6)


@given(st.lists(st.sampled_from(["reproduced", "absent", "inconclusive"]), min_size=1, max_size=30))
def test_a_sweep_sees_every_point(world):
    samples = searched(Search(len(world), exhaustive=True), lambda index, _: world[index], {})
    assert [combined(samples[index]) for index in range(len(world))] == world


def test_a_stored_point_near_the_middle_is_preferred_and_a_far_one_is_not():
    known = {0: ["absent"], 40: ["reproduced"]}
    assert Search(41, 40, is_cheap={17}.__contains__).next_probe(known) == 17
    assert Search(41, 40, is_cheap={2}.__contains__).next_probe(known) == 20


def test_the_point_prepared_is_one_that_will_be_needed():
    known = {0: ["absent"], 20: ["reproduced"], 40: ["absent"]}
    assert Search(41, 20).likely_next(known, 10) == 30


@given(st.lists(st.integers(1, 4), min_size=1, max_size=10), st.integers(0, 40))
def test_a_survey_pins_a_change_to_its_patch_release(lengths, change):
    series = [name for name, length in enumerate(lengths) for _ in range(length)]
    outcomes = {index: index >= change for index in landmarks(series)}
    while (index := next_refinement(outcomes)) is not None:
        outcomes[index] = index >= change
    assert {0, len(series) - 1} <= outcomes.keys()
    assert not 0 < change < len(series) or {change - 1, change} <= outcomes.keys()


def test_a_bug_that_shows_in_three_runs_of_ten_is_found_and_placed():
    chance, found, misplaced, trials = random.Random(1), 0, 0, 300
    for _ in range(trials):
        first = chance.randrange(31)
        last, search = first + 19, Search(50, chance.randrange(first, first + 20))

        def probe(index, samples, first=first, last=last):
            return "reproduced" if first <= index <= last and chance.random() < 0.3 else "absent"

        if edges := search.edges(searched(search, probe, {})):
            found += 1
            good = (edges.good_before, edges.good_after)
            misplaced += any(index is not None and first <= index <= last for index in good)
    assert found >= 0.9 * trials
    assert misplaced <= 0.03 * trials


def test_a_point_given_as_bad_is_tried_ten_times():
    assert searched(Search(5, 2), truth(9, 9), {}) == {2: ["absent"] * 10}


def test_an_untestable_stretch_is_crossed_where_its_cure_is_likely():
    def untestable(**knowing):
        search = Search(758, 700, **knowing)
        samples = searched(search, truth(0, 757, unclear=range(300)), {})
        assert search.edges(samples) == Edges(None, 300, 757, None)
        return sum(index < 300 for index in samples)

    alike = {"fail_alike": lambda one, other: True}
    assert untestable(**alike, cures=lambda index: [300]) == 2 < untestable(**alike) < untestable()
    assert untestable(**alike, cures=lambda index: [150]) <= untestable(**alike) + 2


@given(worlds(), st.integers(), st.integers(0, 129), st.none() | st.integers(0, 129))
def test_hints_that_are_all_wrong_cost_two_probes_at_most(world, seed, testable, said_good):
    size, first, last, bad, cheap = world
    search = Search(
        size,
        bad,
        is_cheap=cheap.__contains__,
        chances=lambda points: [10 ** random.Random(seed + at).uniform(-3, 3) for at in points],
        first_testable=lambda: min(testable, bad),
        said_good=said_good,
    )
    samples = searched(search, truth(first, last), {})
    assert search.edges(samples) == exact(size, first, last)
    assert len(samples) <= 2 * math.ceil(math.log2(size)) + 6


def test_hints_that_are_right_leave_only_the_sides_of_each_edge():
    def nearness(points):
        return [(abs(at - 45.5) + 0.5) ** -3 for at in points]

    search = Search(
        53, 45, chances=nearness, first_testable=lambda: 20, lacks_a_name=lambda at: at < 20
    )
    samples = searched(search, truth(0, 45, unclear=range(20)), {})
    assert search.edges(samples) == Edges(None, 20, 45, 46)
    assert samples.keys() == {19, 20, 45, 46, 52}

    # The older releases that have the name raise another error.
    alike = replace(search, fail_alike=lambda one, other: (one < 20) == (other < 20))
    samples = searched(alike, truth(45, 45, unclear=range(45)), {})
    assert samples.keys() == {19, 20, 44, 45, 46, 52}

    search = Search(53, 45, chances=nearness, said_good=40)
    assert searched(search, truth(45, 45), {}).keys() == {44, 45, 46, 52}


@given(worlds(), st.sets(st.integers(0, 129), max_size=3), st.integers(0, 129))
def test_a_point_that_fails_for_another_reason_does_not_bear_a_hint_out(world, unclear, testable):
    size, first, last, bad, _ = world
    probe = truth(first, last, unclear - {bad})
    plain, hinted = Search(size, bad), Search(size, bad, first_testable=lambda: min(testable, bad))
    assert hinted.edges(searched(hinted, probe, {})) == plain.edges(searched(plain, probe, {}))


def test_a_probe_is_taken_at_a_likely_edge_and_not_a_patch_away_from_it():
    def at_series(points):
        return [1 if at % 3 == 0 else 0.02 for at in points]

    samples = searched(Search(31, 14, chances=at_series), truth(9, 20), {})
    assert all(at % 3 != 1 for at in samples)


@given(st.lists(st.floats(0.001, 1), min_size=2, max_size=7))
def test_the_expected_probes_are_those_of_the_best_of_all_searches(chances):
    def after(chances, split):
        return least(chances[: split + 1]) + least(chances[split + 1 :])

    def least(chances):
        splits = range(len(chances) - 1)
        return min((sum(chances) + after(chances, each) for each in splits), default=0)

    expected = [after(chances, each) / sum(chances) for each in range(len(chances) - 1)]
    assert probes_after_each(tuple(chances)) == pytest.approx(expected)
