"""torch 2 from an empty store, against `uv pip install` and a run."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from network import Traffic, counting, slow_line
from timing import TORCHREPRO, Command, Row, seconds
from triages import ROOT, cold_triage
from uv import find_uv_bin

from torchrepro.progress import Progress
from torchrepro.stacks import conda
from torchrepro.stacks.catalogue import find_release, releases_between
from torchrepro.stacks.network import network_environment
from torchrepro.stacks.store import Store

SCRIPT, BAD = ROOT / "examples/training_run.py", "2.4.0"
RELEASE = "2.8.0"
PAIRS = (("2.2.0", "2.2.1"), ("2.12.0", "2.12.1"))  # the first of a series, and a patch of it
_ON_A_GPU = (
    "import torch\n\nprint(torch.nn.Linear(4, 4).cuda()(torch.ones(4).cuda()).sum().item())\n"
)
_ROUNDS = 3


@dataclass(frozen=True)
class Cold:
    seconds: float
    downloaded: float  # megabytes
    on_disk: float = 0

    def against(self, other: "Cold") -> str:
        return (
            f"{self.seconds:.1f} s against {other.seconds:.1f} s: "
            f"{other.seconds / self.seconds:.1f} times faster; "
            f"{self.downloaded:.0f} MB downloaded against {other.downloaded:.0f} MB"
        )


def measure(work: Path, script: Path, match: str) -> Iterator[Row]:
    (on_a_gpu := work / "on_a_gpu.py").write_text(_ON_A_GPU)
    run = ["run", f"--torch={RELEASE}", f"--match={match}"]
    rounds = [
        (
            _ours(work, [*run, script]),
            _ours(work, [*run, on_a_gpu, "--gpu=virtual"]),
            _with_uv(work, script, [RELEASE])[0],
        )
        for _ in range(_ROUNDS)
    ]
    ranked = [sorted(e, key=lambda c: c.seconds) for e in zip(*rounds, strict=True)]
    cpu, gpu, uv = (each[_ROUNDS // 2] for each in ranked)
    spreads = [f"our runs took {e[0].seconds:.1f} to {e[-1].seconds:.1f} s" for e in ranked]
    yield Row(
        f"{RELEASE} from nothing to a verdict on a CPU script, against uv",
        f"{cpu.against(uv)}; {cpu.on_disk / 1000:.2f} GB on disk; {spreads[0]}",
        "4 times faster; at most 300 MB downloaded and 1.2 GB on disk",
        uv.seconds / cpu.seconds >= 4 and cpu.downloaded <= 300 and cpu.on_disk <= 1200,
    )
    yield Row(
        "The same with a virtual GPU",
        f"{gpu.against(uv)}; {gpu.on_disk / 1000:.2f} GB on disk; {spreads[1]}",
        "2 times faster",
        uv.seconds / gpu.seconds >= 2,
    )
    yield _bisect(work, uv)
    yield from _triage("one process", "corpus/first/pytorch-158154.md", work, uv, 3.5, 2000)
    yield from _triage("two ranks", "examples/report.md", work, uv, 9)


def measure_on_a_slow_line(work: Path, script: Path, match: str) -> Iterator[Row]:
    with slow_line(100e6, by_us := Traffic()) as proxy:
        ours = _ours(work, ["run", script, f"--torch={RELEASE}", f"--match={match}"], proxy)
    with slow_line(100e6, by_uv := Traffic()) as proxy:
        uv = _with_uv(work, script, [RELEASE], proxy)[0]
    ours, uv = Cold(ours.seconds, by_us.megabytes), Cold(uv.seconds, by_uv.megabytes)
    yield Row(
        f"{RELEASE} from nothing to a verdict on a CPU script, against uv, at 100 Mbit/s",
        ours.against(uv),
        "4 times faster",
        uv.seconds / ours.seconds >= 4,
    )


def _ours(work: Path, arguments: Command, env: Mapping[str, str] | None = None) -> Cold:
    store, out = work / "empty-store", work / "torch-2"
    own = {"TORCHREPRO_CACHE": str(store), "TORCHREPRO_CACHE_LIMIT": "20GB"}
    os.sync()  # or the other side's writes would be timed
    with counting() as traffic:
        taken = seconds([*TORCHREPRO, *arguments, f"--out={out}"], own | dict(env or {}))
    on_disk = int(subprocess.check_output(["du", "-sB1", store]).split()[0]) / 1e6
    for folder in (store, out):
        shutil.rmtree(folder)
    return Cold(taken, traffic.megabytes, on_disk)


def _with_uv(
    work: Path, script: Path, versions: Sequence[str], env: Mapping[str, str] | None = None
) -> list[Cold]:
    """It is given its Python, and keeps its cache from one of these releases to the next."""
    target, cache, taken = work / "uv-site", work / "uv-cache", []
    store = Store.from_environment(Progress())
    for version in versions:
        with store.use(conda.python_layer(find_release(version).python)) as prefix:
            python = prefix / "bin/python"
            place = [f"--target={target}", f"--cache-dir={cache}", f"--python={python}"]
            install = [find_uv_bin(), "pip", "install", *place, f"torch=={version}", "numpy"]
            os.sync()
            began = time.perf_counter()
            with counting() as traffic:
                seconds(install, network_environment() | dict(env or {}))
            # The script may crash, which is its bug.
            subprocess.run([python, script], env={"PYTHONPATH": str(target)}, capture_output=True)
            taken.append(Cold(time.perf_counter() - began, traffic.megabytes))
        shutil.rmtree(target)
    shutil.rmtree(cache)
    return taken


def _bisect(work: Path, uv: Cold) -> Row:
    ours = _ours(work, ["bisect", SCRIPT, f"--bad={BAD}", "--from=2.0.0"])
    firsts, patches = zip(*(_with_uv(work, SCRIPT, pair) for pair in PAIRS), strict=True)
    releases = [each.version for each in releases_between("2.0.0", None)]
    series = len(list(groupby(releases, lambda version: version.split(".")[:2])))

    def scaled(field: str) -> float:
        means = (
            statistics.mean(getattr(e, field) for e in runs) for runs in ([*firsts, uv], patches)
        )
        return float(next(means) * series + next(means) * (len(releases) - series))

    every = Cold(scaled("seconds"), scaled("downloaded"))
    return Row(
        f"Cold bisect of all {len(releases)} 2.x releases, against uv for each (scaled from 5)",
        ours.against(every),
        "15 times faster",
        every.seconds / ours.seconds >= 15,
    )


def _triage(
    kind: str, report: str, work: Path, uv: Cold, times: float, megabytes: float | None = None
) -> Iterator[Row]:
    found = cold_triage(ROOT / report, work)
    steps = ", ".join(f"{name} {each} s" for name, each in found.by_step.items())
    is_small = megabytes is None or found.megabytes <= megabytes
    yield Row(
        f"Cold `triage` of a report with {kind}, against uv",
        f"{found.seconds:.0f} s: {found.seconds / uv.seconds:.1f} times; {found.installs} installs "
        f"and {found.megabytes:.0f} MB downloaded; {steps}",
        f"at most {times:g} times"
        + (f" and {megabytes / 1000:g} GB downloaded" if megabytes else ""),
        found.is_reproduced and found.is_whole and is_small and found.seconds <= times * uv.seconds,
    )
    yield Row(
        "Peak memory in that triage", f"{found.peak:.0f} MB", "under 200 MB", found.peak < 200
    )
