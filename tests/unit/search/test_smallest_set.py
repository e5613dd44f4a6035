from hypothesis import given
from hypothesis import strategies as st

from torchrepro.search.shrink import find, shrink

ATOMS = range(36)
LEVELS = [
    [frozenset(ATOMS[start : start + size]) for start in ATOMS[::size]] for size in (12, 3, 1)
]
atoms = st.sampled_from(ATOMS)


def smallest(passing, test):
    return [passing, *shrink(passing, LEVELS, test)][-1]


@given(st.frozensets(atoms, min_size=1, max_size=5), st.frozensets(atoms, max_size=6))
def test_the_needed_changes_are_found_among_ones_that_break_the_mix(needed, breaking):
    def test(mix):
        return "unclear" if mix & (breaking - needed) else "yes" if needed <= mix else "no"

    assert smallest(find(LEVELS, test), test) == needed


@given(st.frozensets(atoms, max_size=6))
def test_nothing_is_blamed_when_no_mix_passes(breaking):
    assert find(LEVELS, lambda mix: "unclear" if mix & breaking else "no") is None


def test_suspects_spare_the_slow_search():
    breaking, tried = {3, 14, 30}, set()

    def test(mix):
        tried.add(mix)
        return "unclear" if mix & breaking else "yes" if {0, 20} <= mix else "no"

    assert {0, 20} <= find(LEVELS, test, suspects=lambda mix: frozenset([min(mix & breaking)]))
    assert len(tried) == 4


def test_two_definitions_that_only_work_together_are_found():
    def test(mix):
        if 35 in mix or (0 in mix) != (20 in mix):
            return "unclear"
        return "yes" if 0 in mix else "no"

    assert smallest(find(LEVELS, test), test) == {0, 20}


@given(st.integers())
def test_whatever_the_test_the_result_passes_and_is_minimal(seed):
    def test(mix):
        return "yes" if len(mix) == len(ATOMS) else ("yes", "no", "unclear")[hash((seed, mix)) % 3]

    result = smallest(frozenset(ATOMS), test)
    assert test(result) == "yes"
    assert len(result) == 1 or all(test(result - {atom}) != "yes" for atom in result)
