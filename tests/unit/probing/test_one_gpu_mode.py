"""Keeping to one method of computing along a range."""

import pytest

from torchrepro.gpus.modes import GpuRequest
from torchrepro.probing.one_gpu_mode import by_one_method
from torchrepro.probing.request import Request
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.stacks.axes import release_axis
from torchrepro.stacks.catalogue import releases_between
from torchrepro.stacks.spec import StackSpec


@pytest.mark.parametrize(
    ("first", "last", "ignore_values", "computes"),
    [("1.8", "1.10", True, False), ("1.8", "1.10", False, True), ("1.9", "2.4", True, True)],
)
def test_a_range_keeps_to_one_method_when_values_are_ignored(first, last, ignore_values, computes):
    span = releases_between(first, last)
    script = Reproducer("x.py", (), {"x.py": b""}, frozenset())
    request = Request(script, StackSpec(span[0]), GpuRequest(1), ignore_values=ignore_values)
    assert by_one_method(request, release_axis(request.stack, span).stacks).gpus.compute is computes
