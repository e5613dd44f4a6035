"""What a script's text says that it takes from around it."""

import pytest

from torchrepro.source.inputs import reads_its_input
from torchrepro.source.needs import other_device


def test_another_device_counts_only_where_cuda_is_not_tried():
    assert other_device("torch.backends.mps.is_available()") == "mps"
    assert other_device("torch.backends.mps.is_available() or torch.cuda.is_available()") is None


@pytest.mark.parametrize(
    ("source", "reads"),
    [
        ("json.load(sys.stdin)", True),
        ("sys.stdin.buffer.read()", True),
        ("sys.stdin.isatty()", False),
        ("sys.stdin = StringIO('3')\nsys.stdin.read()", False),
        ("# sys.stdin.read()", False),
    ],
)
def test_reading_the_standard_input(source, reads):
    assert reads_its_input(source) == reads
