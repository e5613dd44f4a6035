"""Triages from an empty store, and how many stacks they install."""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from network import counting
from timing import WITH_ITS_PEAK, Row, peak_in

ROOT = Path(__file__).resolve().parents[2]
_BATCHES, _REPORTS = ("first", "second", "third"), 10
_STEP = re.compile(r"(?:Trying|Searching|Looking for|Shrinking) (the [\w ]+) \.\.\.")


@dataclass(frozen=True)
class Triage:
    seconds: float
    by_step: dict[str, int]
    installs: int  # one that adds a part to a release, or is called off, counts too
    megabytes: float
    peak: float
    is_reproduced: bool
    is_whole: bool


def cold_triage(report: Path, work: Path) -> Triage:
    store, out = work / "empty-store", work / "triage"
    for folder in (store, out):
        shutil.rmtree(folder, ignore_errors=True)
    os.sync()
    command = [sys.executable, "-c", WITH_ITS_PEAK, "triage", report, "--json", f"--out={out}"]
    env = os.environ | {"TORCHREPRO_CACHE": str(store), "TORCHREPRO_CACHE_LIMIT": "20GB"}
    spent, step, installs = Counter[str](), "the reported release", 0
    began = last = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with counting() as traffic, subprocess.Popen(command, env=env, text=True, **pipes) as process:  # type: ignore[call-overload]
        for line in process.stderr:
            installs += bool(re.match(r"Installing torch .*\(", line))
            now = time.perf_counter()
            spent[step] += round(now - began) - round(last - began)
            last = now
            step = heading[1] if (heading := _STEP.match(line)) else step
        printed = process.stdout.read()
    taken, found = time.perf_counter() - began, json.loads(printed.partition("\n")[0])
    shutil.rmtree(store)
    return Triage(
        *(taken, spent, installs, traffic.megabytes, peak_in(printed)),
        is_reproduced=found["verdict"] == "reproduced",
        is_whole=not found["not_reached"],
    )


def measure(work: Path, _script: Path, _match: str) -> Iterator[Row]:
    """Only a report whose bug shows is searched, so any other is passed over."""
    triages: dict[str, Triage] = {}
    for report in _reports_on_the_cpu():
        if len(triages) < _REPORTS and (triage := cold_triage(report, work)).is_reproduced:
            triages[report.stem] = triage
            print(f"{report.stem}: {triage}", file=sys.stderr)
    counts = sorted(each.installs for each in triages.values())
    downloaded = statistics.median(each.megabytes for each in triages.values())
    yield Row(
        f"Installs in a cold `triage`, as the median of {len(counts)} reports in `corpus/`",
        f"{statistics.median(counts):g}, of {', '.join(map(str, counts))}; "
        f"{downloaded:.0f} MB downloaded",
        "at most 7",
        statistics.median(counts) <= 7 and len(counts) == _REPORTS,
    )


def _reports_on_the_cpu() -> Iterator[Path]:
    for batch in (ROOT / "corpus" / name for name in _BATCHES):
        answers = tomllib.loads((batch / "answers.toml").read_text(encoding="utf-8"))
        yield from (batch / f"{name}.md" for name in answers if answers[name]["kind"] == "cpu")
