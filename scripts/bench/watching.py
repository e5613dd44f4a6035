"""What it costs to trace which of a script's statements run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from timing import Row, medians

from torchrepro.api._work import open_work
from torchrepro.probing.executors.this_machine import perform_here
from torchrepro.probing.probe import Probe
from torchrepro.probing.prober import Prober
from torchrepro.settings.options import RunOptions

SCRIPT = Path(__file__).with_name("resnet_step.py")
RELEASES = ("2.4.0", "2.8.0")  # their Pythons, 3.10 and 3.12, are traced in different ways
ROUNDS = 11  # two runs of one side can differ by more than the target allows


def step_seconds(prober: Prober, probe: Probe) -> float:
    seen = perform_here(prober.store, prober.runner, probe).observation
    if not isinstance(seconds := seen.facts.get("cpu"), float):
        raise SystemExit(seen.output)
    return seconds


def measure(work: Path, script: Path, match: str) -> Iterator[Row]:
    for release in RELEASES:
        options = {"torch": release, "gpus": 0, "out": work / "watching"}
        opened = open_work("run", RunOptions, SCRIPT, ["cpu"], options, None)
        with opened.closing:
            probe = opened.prober.plan(opened.case.request)
            sides = (probe, replace(probe, witnessed=False))
            traced, plain = medians(
                *(partial(step_seconds, opened.prober, each) for each in sides), rounds=ROUNDS
            )
        yield Row(
            f"A ResNet-18 step on {release} with the tracer, against without",
            f"{traced:.3f} s against {plain:.3f} s: {traced / plain:.2f} times",
            "at most 1.1 times",
            traced <= 1.1 * plain,
        )
