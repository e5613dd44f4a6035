"""One history, and its one sentence, for bisects and for labs."""

import pytest
from records import failed, record

from torchrepro.evidence.records import LayerEvent
from torchrepro.history.history import History
from torchrepro.labs.stored import Replay
from torchrepro.probing.prober import Result
from torchrepro.probing.request import Request
from torchrepro.report.history_sentences import Sentences
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.stacks.axes import torch_axis
from torchrepro.stacks.spec import StackSpec
from torchrepro.verdicts.signatures import Signature
from torchrepro.verdicts.symptoms.error import ErrorSymptom

SCRIPT = Reproducer("x.py", (), {"x.py": b""}, frozenset())
REQUEST = Request(SCRIPT, StackSpec(None), symptom=ErrorSymptom(Signature(("the bug",))))
RUNS = {
    "B": failed("ValueError: the bug", gpus=1),
    "o": record(exit_code=0, gpus=1),
    "?": failed("KeyError: 'another'"),
    "A": failed("AttributeError: module 'torch' has no attribute 'f'"),
    "d": record(exit_code=0, facts={"cause": True}),
    "t": record(exit_code=0, gpus=1, facts={"trigger": 1}),
    "v": record(exit_code=0, gpus=1, events=[LayerEvent(kind="checked", detail="x.py:1")]),
}


def history_of(runs):
    """A letter for each of 1.1.0, 1.2.0, 1.3.0, 1.3.1 and 1.4.0; a dot for one that was not run."""
    axis = torch_axis(REQUEST.stack, "1.1", "1.4")
    history = History(REQUEST, axis, precondition={"trigger": 1}, cause_fact="cause")
    for index, made in ((i, RUNS[letter]) for i, letter in enumerate(runs) if letter != "."):
        run = made.model_copy(
            update={"setup": made.setup.model_copy(update={"script": SCRIPT.info})}
        )
        history.add(index, Result(REQUEST.judge([run], []), run))
    history.judge_anew(
        Replay([each for runs in history.records_by_label.values() for each in runs])
    )
    return history


@pytest.mark.parametrize(
    ("runs", "sentence"),
    [
        ("oBBoo", "The bug appeared in torch 1.2.0, and was fixed in 1.3.1."),
        ("o.B?o", "The bug appeared after torch 1.1.0 and by 1.3.0, and was fixed after 1.3.0 and by 1.4.0."),
        ("B...B", "The bug was already there in torch 1.1.0, the oldest release searched, and is still there in 1.4.0, the newest release searched."),
        ("?BB??", "The bug was already there in torch 1.2.0, the oldest with a verdict, and is still there in 1.3.0, the newest with a verdict."),
        ("oBoBo", "The bug appeared in torch 1.2.0, went away in 1.3.0, came back in 1.3.1, and was fixed in 1.4.0."),
        ("oBBAA", "The bug appeared in torch 1.2.0, and lasted until the API was removed, in 1.3.1."),
        ("oBddo", "The bug appeared in torch 1.2.0, and raises nothing after 1.2.0, though its cause is still in 1.3.1."),
        ("ddooo", "Nothing fails, but the cause is there from torch 1.1.0 to 1.2.0, and is gone in 1.3.0."),
        ("ottoo", "The bug's trigger appeared in torch 1.2.0, and was fixed in 1.3.1."),
        ("?oooo", "The bug did not show on any release of torch from 1.1.0 to 1.4.0; 1 of 5 gave no verdict."),
        (".o.o.", "The bug did not show on any release of torch that was run, from 1.2.0 to 1.3.1."),
        ("???AA", "No release of torch gave a verdict; 3 of the 5 failed alike: KeyError: 'another'"),
    ],
)  # fmt: skip
def test_its_sentence(runs, sentence):
    assert Sentences(history_of(runs)).whole == sentence


def test_a_sighting_clears_the_runs_that_only_an_unproven_gpu_mode_held_back():
    assert history_of("v?").points_in("absent") == []
    assert history_of("v?B").points_in("absent") == [0]


def test_an_answer_names_the_releases_that_were_not_probed():
    assert Sentences(history_of("Bo..o")).as_an_answer.endswith("Not probed: 1.3.0 to 1.3.1.")
    assert "Not probed" not in Sentences(history_of("Boooo")).as_an_answer
