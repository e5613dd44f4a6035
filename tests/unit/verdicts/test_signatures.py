"""Signatures that are derived from real tracebacks."""

import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchrepro.evidence import tracebacks
from torchrepro.evidence.failures import ending
from torchrepro.evidence.records import (
    Observation,
    Raised,
)
from torchrepro.verdicts.signatures import Signature, derive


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


@given(st.text(st.characters(min_codepoint=32, max_codepoint=126), max_size=80))
def test_a_derived_signature_matches_its_own_failure(message):
    assert same_bug(failure(message), failure(message))


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("invalid storage offset at /a/THC/T.cpp:167", "invalid storage offset at /b/T.cu:9", True),
        ("object at 0x7f12ab has the wrong size 3", "object at 0x55cc has the wrong size 14", True),
        ("it is not allowed on Tensor made here", "it is not allowed on a Tensor made here.", True),
        ("expected type Half but found Float", "expected type Float but found Half", False),
        ("invalid storage offset at /a/T.cpp:167", "invalid size at /a/T.cpp:167", False),
    ],
)
def test_a_derived_signature_ignores_places_and_keeps_words(one, other, expected):
    assert same_bug(failure(one), failure(other)) == expected


def test_echoed_source_and_script_names_are_not_searched():
    text = 'bug.py:1: UserWarning: careful\n  warn(bug)\n  File "bug.py", line 2, in f\n    bug(\n    ^^^^\nError: x'
    assert "bug" not in tracebacks.without_source(text)


def printed(output, exit_code=1):
    return Observation(exit_code=exit_code, output=output)


def unittest_run(error):
    trace = (
        f'Traceback (most recent call last):\n  File "t.py", line 5, in test\n    x()\n{error}\n'
    )
    return printed(f"E\n{trace}\n-----\nRan 1 test in 0.1s\n\nFAILED (errors=1)\n")


def bare_assert(line):
    trace = f'Traceback (most recent call last):\n  File "t.py", line {line}, in <module>\nAssertionError\n'
    return Observation(
        exit_code=1, exception=Raised(type="AssertionError", message="", traceback=trace)
    )


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            failure("legacy functions are deprecated"),
            printed("t.py:1: UserWarning: legacy functions are deprecated\n"),
        ),
        (printed("the value is 3\n"), printed("the value is 4\n", exit_code=0)),
        (printed(""), failure("anything else")),
        (
            printed("t.py:1: UserWarning: careful\n  warn()\n"),
            printed("t.py:1: UserWarning: careful\n", 2),
        ),
        (unittest_run("RuntimeError: integer division"), unittest_run("AttributeError: no square")),
        (bare_assert(3), bare_assert(4)),
    ],
    ids=["warning", "exit 0", "exit 1", "last line warns", "unittest", "bare assert"],
)
def test_a_derived_signature_does_not_take_in_other_outcomes(one, other):
    assert same_bug(one, one)
    assert not same_bug(one, other)


def test_an_error_is_unwrapped_from_its_replica():
    inner = 'Original Traceback (most recent call last):\n  File "a.py", line 1, in forward\n    next(x)\nStopIteration\n'
    wrapped = failure(f"Caught StopIteration in replica 0 on device 0.\n{inner}", StopIteration)
    assert ending(wrapped) == "StopIteration"
    assert same_bug(wrapped, wrapped)
    assert not same_bug(wrapped, failure("", StopIteration))
