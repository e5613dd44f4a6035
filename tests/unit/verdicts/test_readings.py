"""A remembered reading belongs to one record and one question."""

import weakref

from records import failed, judged

BUG = "RuntimeError: the bug"


def test_one_record_answers_each_symptom_for_itself():
    run = failed(BUG)
    verdicts = [judged(words, run).verdict for words in ("the bug", "another", "the bug")]
    assert verdicts == ["reproduced", "inconclusive", "reproduced"]


def test_a_record_is_not_kept_and_leaves_nothing_to_the_next_at_its_address():
    for error, verdict in [(BUG, "reproduced"), ("KeyError: another", "inconclusive")] * 20:
        run = failed(error)
        assert judged("the bug", run).verdict == verdict
        dropped = weakref.ref(run)
        del run
        assert dropped() is None
