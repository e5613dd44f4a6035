"""Virtual GPUs as they are asked for."""

import pytest

from torchrepro.gpus.modes import GpuRequest, cardless_plan, parse_capability


@pytest.mark.parametrize(
    ("torch", "computes"), [("1.8.1", False), ("1.9.0", True), ("1.13.0a0+git1", True), ("", False)]
)
def test_which_releases_compute(torch, computes):
    assert cardless_plan(GpuRequest(1), torch).info.computes is computes


@pytest.mark.parametrize("text", ["9.0", "9", "90", "sm_90", "SM90a", " 9.0 "])
def test_a_capability_as_people_write_it(text):
    assert parse_capability(text) == "9.0"
