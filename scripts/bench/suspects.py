"""How long naming commits takes, with the stacks and the history stored."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from timing import TORCHREPRO, Command, Row, medians, seconds

SCRIPT = "import torch\nthree = torch.tensor(3.0).to_sparse()\nthree * three\n"
GOOD, BAD, MOST_PROBES = "1.11.0", "1.10.0", 20
COMPILED = """import torch
pool = torch.compile(torch.nn.AdaptiveMaxPool2d(1))
print(pool(torch.ones(1, 2, 8, 8)).shape)
"""
WITH_ITS_OWN_TIME = (
    "import atexit, runpy, sys, time\n"
    "atexit.register(lambda: print(time.process_time(), file=sys.stderr))\n"
    "runpy.run_module('torchrepro')"
)


def measure(work: Path, script: Path, match: str) -> Iterator[Row]:
    """Always of its own scripts. TORCHREPRO_HISTORY gives the history, as it does for a user."""
    yield from _ranking(work)
    yield _own_time(work)


def _ranking(work: Path) -> Iterator[Row]:
    (script := work / "sparse_product.py").write_text(SCRIPT)
    given: Command = [script, "--match=INTERNAL ASSERT", f"--out={work}/suspects"]
    explain: Command = [*TORCHREPRO, "explain", *given, f"--good={GOOD}", f"--bad={BAD}"]
    first = subprocess.run([*explain, "--json"], capture_output=True, text=True)
    if not json.loads(first.stdout or "{}").get("suspects"):
        raise SystemExit(f"No commit was ranked:\n{first.stdout}{first.stderr}")
    probe, ranking, whole = medians(
        lambda: seconds([*TORCHREPRO, "run", *given, f"--torch={BAD}", "--fresh"]),
        lambda: seconds(explain),
        lambda: seconds([*explain, "--fresh"]),
        rounds=3,
    )
    for what, taken in (("from stored probes", ranking), ("with every probe run anew", whole)):
        yield Row(
            f"Suspects from {BAD} to {GOOD}, {what}, against one probe",
            f"{taken:.1f} s against {probe:.2f} s: {taken / probe:.1f} times",
            f"at most {MOST_PROBES} times",
            taken <= MOST_PROBES * probe,
        )


def _own_time(work: Path) -> Row:
    (script := work / "compiled_pool.py").write_text(COMPILED)
    for release in ("2.3.1", "2.4.0"):  # so that no download is timed
        seconds(
            [
                *TORCHREPRO,
                "run",
                script,
                f"--torch={release}",
                "--match=is not defined",
                f"--out={work}/installs",
            ]
        )
    options = ["--good=2.3.1", "--bad=2.4.0", "--history=none", f"--out={work}/own-time"]
    start = time.perf_counter()
    command: Command = [sys.executable, "-c", WITH_ITS_OWN_TIME, "explain", script, *options]
    done = subprocess.run(command, capture_output=True, text=True)
    taken, own = time.perf_counter() - start, float(done.stderr.split()[-1])
    if "Patch: " not in done.stdout:
        raise SystemExit(f"No lines were found:\n{done.stdout}{done.stderr}")
    return Row(
        "Our own process in `explain` of a fault in torch.compile",
        f"{own:.0f} s of {taken:.0f} s: {own / taken:.0%}",
        "under 10%",
        own < taken / 10,
    )
