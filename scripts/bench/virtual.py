"""What computing costs on virtual GPUs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from timing import Row, medians

from torchrepro.api import run

SCRIPT = Path(__file__).with_name("resnet_step.py")
RELEASE = "2.8.0"


def measure(work: Path, script: Path, match: str) -> Iterator[Row]:
    def facts(*args: str, no_compute: bool = False) -> dict[str, Any]:
        result = run(
            SCRIPT,
            args,
            torch=RELEASE,
            gpus=1,
            gpu="virtual",
            no_compute=no_compute,
            out=work / "virtual",
            fresh=True,
        )
        if not result.facts:
            raise SystemExit(result.summary)
        return dict(result.facts)

    step = facts()
    ratio = step["cuda"] / step["cpu"]
    yield Row(
        f"A ResNet-18 step on a virtual GPU ({RELEASE}), against the CPU",
        f"{step['cuda']:.2f} s against {step['cpu']:.2f} s: {ratio:.2f} times",
        "at most 1.5 times",
        ratio <= 1.5,
    )
    hooked, plain = medians(
        lambda: facts("import")["import"],
        lambda: facts("import", no_compute=True)["import"],
        rounds=9,
    )
    yield Row(
        f"`import torch` on a virtual GPU ({RELEASE}), against `--no-compute`",
        f"{hooked:.2f} s against {plain:.2f} s: {hooked - plain:.2f} s more",
        "at most 0.3 s more",
        hooked - plain <= 0.3,
    )
