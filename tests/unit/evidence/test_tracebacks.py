"""The readers of tracebacks, on any input."""

from hypothesis import given
from hypothesis import strategies as st

from torchrepro.evidence import tracebacks
from torchrepro.evidence.records import (
    Raised,
)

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
