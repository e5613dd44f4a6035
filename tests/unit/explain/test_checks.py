import pytest

from torchrepro.explain.checks import differ_only_in_checks

PLAIN = "def f(x):\n    return x + 1\n"


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (PLAIN, "def f(x):\n    if x < 0:\n        raise ValueError\n    return x + 1\n", True),
        (PLAIN, "def f(x):\n    _check_input(x)\n    return x + 1\n", True),
        ("class D:\n    _validate_args = False\n", "class D:\n    _validate_args = __debug__\n", True),
        (PLAIN, "def f(x):\n    assert x\n    return x + 2\n", False),
        (PLAIN, "def f(x):\n    checkpoint(x)\n    return x + 1\n", False),
    ],
)  # fmt: skip
def test_a_change_that_only_checks_is_told_from_one_that_computes(one, other, expected):
    assert differ_only_in_checks(one, other) is expected
