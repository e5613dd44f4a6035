"""torch 2 from an empty store, against `uv pip install` and a run."""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from timing import TORCHREPRO, WITH_ITS_PEAK, Row, medians, peak_in, seconds
from uv import find_uv_bin

from torchrepro.progress import Progress
from torchrepro.stacks import conda
from torchrepro.stacks.catalogue import find_release, releases_between
from torchrepro.stacks.network import network_environment
from torchrepro.stacks.store import Store

ROOT = Path(__file__).resolve().parents[2]
SCRIPT, BAD = ROOT / "examples/training_run.py", "2.4.0"
REPORTS = {"one process": "corpus/first/pytorch-158154.md", "two ranks": "examples/report.md"}
RELEASE = "2.8.0"
PAIRS = (("2.2.0", "2.2.1"), ("2.12.0", "2.12.1"))  # the first of a series, and a patch of it


def measure(work: Path, script: Path, match: str) -> Iterator[Row]:
    store, sizes = work / "empty-store", []
    env = {"TORCHREPRO_CACHE": str(store), "TORCHREPRO_CACHE_LIMIT": "20GB"}

    def afresh() -> list[str]:
        for folder in (store, work / "torch-2"):
            shutil.rmtree(folder, ignore_errors=True)
        os.sync()  # or the other side's writes would be timed
        return [f"--out={work}/torch-2"]

    def to_a_verdict() -> float:
        taken = seconds(
            [*TORCHREPRO, "run", script, f"--torch={RELEASE}", f"--match={match}", *afresh()], env
        )
        sizes.append(int(subprocess.check_output(["du", "-sB1", store]).split()[0]))
        return taken

    ours, theirs = medians(to_a_verdict, lambda: _with_uv(work, script, [RELEASE])[0], rounds=3)
    yield Row(
        f"{RELEASE} from nothing to a verdict, against `uv pip install` and a run",
        f"{ours:.1f} s against {theirs:.1f} s: {theirs / ours:.1f} times faster, "
        f"in {max(sizes) / 1e9:.2f} GB",
        "2 times faster, in 2.8 GB",
        theirs / ours >= 2 and max(sizes) <= 2.8e9,
    )

    bisect = seconds(
        [*TORCHREPRO, "bisect", SCRIPT, f"--bad={BAD}", "--from=2.0.0", *afresh()], env
    )
    afresh()
    firsts, patches = zip(*(_with_uv(work, SCRIPT, pair) for pair in PAIRS), strict=True)
    releases = [each.version for each in releases_between("2.0.0", None)]
    series = len(list(groupby(releases, lambda version: version.split(".")[:2])))
    every = series * statistics.mean([*firsts, theirs]) + (
        len(releases) - series
    ) * statistics.mean(patches)
    yield Row(
        f"Cold bisect of all {len(releases)} 2.x releases, against uv and a run for each "
        "(scaled from 5)",
        f"{bisect:.0f} s against {every:.0f} s: {every / bisect:.1f} times faster",
        "6 times faster",
        every / bisect >= 6,
    )
    for kind, report in REPORTS.items():
        yield from _triage(kind, report, afresh(), env)
    afresh()


def _with_uv(work: Path, script: Path, versions: tuple[str, ...] | list[str]) -> list[float]:
    """It is given its Python, and keeps its cache from one of these releases to the next."""
    target, cache, taken = work / "uv-site", work / "uv-cache", []
    store = Store.from_environment(Progress())
    for version in versions:
        with store.use(conda.python_layer(find_release(version).python)) as prefix:
            python = prefix / "bin/python"
            place = [f"--target={target}", f"--cache-dir={cache}", f"--python={python}"]
            install = [find_uv_bin(), "pip", "install", *place, f"torch=={version}", "numpy"]
            os.sync()
            taken.append(seconds(install, network_environment()))
            began = time.perf_counter()  # the script may crash, which is its bug
            subprocess.run([python, script], env={"PYTHONPATH": str(target)}, capture_output=True)
            taken[-1] += time.perf_counter() - began
        shutil.rmtree(target)
    shutil.rmtree(cache)
    return taken


def _triage(kind: str, report: str, options: list[str], env: dict[str, str]) -> Iterator[Row]:
    command = [sys.executable, "-c", WITH_ITS_PEAK, "triage", ROOT / report, "--json", *options]
    spent, step, stacks = Counter[str](), "the reported release", 0
    began = last = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | env, text=True, **pipes) as process:  # type: ignore[call-overload]
        for line in process.stderr:
            stacks += bool(re.match(r"Installing torch .*\(", line))
            now = time.perf_counter()
            spent[step] += round(now - began) - round(last - began)
            last = now
            if heading := re.match(
                r"(?:Trying|Searching|Looking for|Shrinking) (the [\w ]+) \.\.\.", line
            ):
                step = heading[1]
        printed = process.stdout.read()
    taken, found = time.perf_counter() - began, json.loads(printed.partition("\n")[0])
    parts = ", ".join(f"{name} {each} s" for name, each in spent.items())
    yield Row(
        f"Cold `triage` of a report with {kind} (`{report}`)",
        f"{taken:.0f} s, with {stacks} installs: {parts}",
        "300 s",
        taken <= 300 and found["verdict"] == "reproduced" and not found["not_reached"],
    )
    peak = peak_in(printed)
    yield Row("Peak memory in that triage", f"{peak:.0f} MB", "under 200 MB", peak < 200)
