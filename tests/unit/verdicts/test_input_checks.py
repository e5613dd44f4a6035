import pytest
from records import failed

from torchrepro.verdicts.input_checks import is_a_check_of_its_input


@pytest.mark.parametrize(
    ("error", "place", "expected"),
    [
        ("RuntimeError: shape '[5]' is invalid for input of size 2", "x.py:1", True),
        ("ValueError: Expected more than 1 value per channel", "site-packages/torch/nn/functional.py:9", True),
        ("RuntimeError: CUDA error: invalid configuration argument", "x.py:1", False),
        ("RuntimeError: Function CatBackward0 returned an invalid gradient", "x.py:1", False),
        ("AssertionError: Expects a flat parameter", "site-packages/torch/distributed/fsdp/a.py:9", False),
        ("RuntimeError: x INTERNAL ASSERT FAILED, must be positive", "x.py:1", False),
    ],
)  # fmt: skip
def test_only_a_refusal_of_the_scripts_own_input_counts(error, place, expected):
    assert is_a_check_of_its_input(failed(error, "x.py:1", place).observation) is expected
