"""Scripts that run and leave out their work, beside others that only look alike."""

import pytest

from torchrepro.source.idleness import exit_skips_work, forgotten_call, other_device
from torchrepro.source.inputs import reads_its_input


@pytest.mark.parametrize(
    ("source", "forgotten"),
    [
        ("device = pick()\ndef main(): pass", True),
        ("def train(): pass\ntrain", True),
        ("def helper(): pass\nwork()", False),
        ("def main(): pass\nmain\nmain()", False),
        ("def main(): pass\nspawn(main)", False),
        ("def main(): pass\nglobals()[name]()", False),
        ("@entry\ndef main(): pass", False),
        ("def main(:", False),
    ],
)
def test_a_forgotten_call(source, forgotten):
    assert bool(forgotten_call(source.encode())) == forgotten


@pytest.mark.parametrize(
    ("source", "line", "skips"),
    [
        ("if old:\n    exit()\nwork()", 2, True),
        ("if old: exit()\nprint(a @ b)", 1, True),
        ("if new:\n    pass\nelse:\n    exit()\nwork()", 4, True),
        ("try:\n    import x\nexcept ImportError:\n    exit()\nwork()", 4, True),
        ("def main():\n    if old:\n        exit()\n    work()", 3, True),
        ("if same:\n    exit()\nprint(a - b)\nexit(1)", 2, False),
        ("if same:\n    exit()\nraise ValueError(f(a))", 2, False),
        ("if same:\n    exit()\nprint('differs', a)", 2, False),
        ("work()\nexit()\nleft_over()", 2, False),
        ("if __name__ == '__main__':\n    exit(main())", 2, False),
    ],
)
def test_an_exit_at_a_guard(source, line, skips):
    assert exit_skips_work(source.encode(), line) == skips


def test_another_device_counts_only_where_cuda_is_not_tried():
    assert "mps" in other_device("torch.backends.mps.is_available()").problem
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
