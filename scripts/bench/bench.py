"""Measure torchrepro against its speed and memory targets, and print a markdown table.

python scripts/bench/bench.py [PART ...] [--script FILE --match REGEX]
"""

import argparse
import os
from pathlib import Path

import cold
import jobs
import matrices
import reading
import shrinking
import suspects
import torch_2
import triages
import virtual
import warm
import watching

from torchrepro.cli.terminal import TerminalProgress
from torchrepro.report.markdown import table
from torchrepro.runners.choice import docker_runner
from torchrepro.stacks.store import Store

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/attention_bias.py"
PARTS = {
    "warm": warm.measure,
    "cold": cold.measure,
    "torch-2": torch_2.measure,
    "slow-line": torch_2.measure_on_a_slow_line,
    "installs": triages.measure,
    "jobs": jobs.measure,
    "virtual": virtual.measure,
    "watching": watching.measure,
    "reading": reading.measure,
    "shrink": shrinking.measure,
    "matrix": matrices.measure,
    "explain": suspects.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--script", type=Path, default=EXAMPLE, help="one that needs no GPU")
    parser.add_argument("--match", default="still has a bias")
    options = parser.parse_args()
    if not set(options.parts) <= PARTS.keys():
        parser.error(f"the parts are {', '.join(PARTS)}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every run compiles torchrepro anew
    store, rows = Store.from_environment(TerminalProgress()), []
    docker_runner(store)  # makes the base image
    with store.scratch() as work:
        for part in options.parts or PARTS:
            for row in PARTS[part](work, options.script.resolve(), options.match):
                store.progress.note(f"{row.what}: {row.measured}")
                rows.append(row)
    cells = [(row.what, row.measured, row.target, "yes" if row.met else "**no**") for row in rows]
    print(table(("What", "Measured", "Target", "Met"), cells))
    missed = [
        f"Missed: {r.what}. It is {r.measured}, and the target is {r.target}."
        for r in rows
        if not r.met
    ]
    print("", *(missed or ["Every target is met."]), sep="\n")
    raise SystemExit(bool(missed))


if __name__ == "__main__":
    main()
