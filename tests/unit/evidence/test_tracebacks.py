"""The readers of tracebacks, on any input."""

import traceback

from hypothesis import given
from hypothesis import strategies as st

from torchrepro.evidence import tracebacks
from torchrepro.evidence.failures import ending
from torchrepro.evidence.records import (
    Observation,
    Raised,
)
from torchrepro.verdicts.signatures import Signature, derive

fragments = st.sampled_from(
    [
        '  File "a.py", line 3, in f\n',
        '  File "site-packages/t.py", line 9\n',
        "    code\n",
        "E: m\n",
        "[rank0]: ",
        "Traceback (most recent call last):\n",
        "a.py:1: UserWarning: w\n",
        "  ",
    ]
)


@given(st.lists(fragments | st.text(max_size=5)).map("".join))
def test_traceback_readers_take_any_text(text):
    assert tracebacks.frames(tracebacks.without_library_source(text)) == tracebacks.frames(text)
    assert len(tracebacks.without_source(text)) <= len(text)
    assert tracebacks.trimmed(text).count("File") <= text.count("File")
    assert tracebacks.root_error(Raised(type="E", message=text, traceback=text))[0]


def failure(message, kind=RuntimeError):
    try:
        raise kind(message)
    except kind as error:
        text = "".join(traceback.format_exception(error))
    return Observation(
        exit_code=1, exception=Raised(type=kind.__name__, message=message, traceback=text)
    )


def same_bug(one, other):
    return bool(Signature((derive(one),), derived=True).shown_by(other))


def test_an_error_is_unwrapped_from_its_replica():
    inner = 'Original Traceback (most recent call last):\n  File "a.py", line 1, in forward\n    next(x)\nStopIteration\n'
    wrapped = failure(f"Caught StopIteration in replica 0 on device 0.\n{inner}", StopIteration)
    assert ending(wrapped) == "StopIteration"
    assert same_bug(wrapped, wrapped)
    assert not same_bug(wrapped, failure("", StopIteration))
