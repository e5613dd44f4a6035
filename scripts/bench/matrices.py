"""What a matrix of stored stacks adds to its test runs."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from timing import TORCHREPRO, Command, Row, medians, seconds

RELEASES, MOST = ("1.4.0", "2.1.0", "2.4.0", "2.8.0"), 1.2
TESTS = """import pytest, torch

@pytest.mark.parametrize("width", range(8, 208, 5))
def test_it_learns(width):
    torch.manual_seed(0)
    model, x = torch.nn.Linear(width, 1), torch.randn(64, width)
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.01), []
    for _ in range(200):
        optimizer.zero_grad()
        losses.append((model(x) - 1).pow(2).mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]
"""


def measure(work: Path, script: Path, match: str) -> Iterator[Row]:
    """A test run is pytest's own process inside the container, so starting that counts as ours."""
    (tests := work / "test_learning.py").write_text(TESTS)
    evidence = work / "matrix/test_learning.evidence.jsonl"
    matrix: Command = [*TORCHREPRO, "matrix", tests, f"--torch={','.join(RELEASES)}", "--fresh"]

    def whole(*options: str) -> float:
        return seconds([*matrix, f"--out={evidence.parent}", *options])

    def sum_of_the_runs() -> float:
        last = evidence.read_text().splitlines()[-len(RELEASES) :]
        return float(sum(json.loads(line)["observation"]["seconds"] for line in last))

    whole()  # so that no download is timed
    in_turn, runs, usual = medians(partial(whole, "--jobs=1"), sum_of_the_runs, whole, rounds=5)
    for how, taken in (("", usual), (" with one job", in_turn)):
        yield Row(
            f"40 tests on {len(RELEASES)} stored releases{how}, against the sum of their runs",
            f"{taken:.1f} s against {runs:.1f} s: {taken / runs:.2f} times",
            f"at most {MOST} times",
            taken <= MOST * runs,
        )
