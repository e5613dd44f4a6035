"""Run the conformance script on virtual GPUs, and write docs/conformance.md from the results.

    python scripts/sweep.py [--table-only | --full] [VERSION ...]

Without versions it sweeps every release on PyPI. Results replace those of the same release.
"""

import argparse
import json
from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import Any

from packaging.version import Version

from torchrepro.cli.terminal import TerminalProgress
from torchrepro.files import write_atomically
from torchrepro.gpus.modes import GpuRequest
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.report.markdown import code, table
from torchrepro.reproducers.kinds import load_reproducer
from torchrepro.reproducers.reproducer import Invocation
from torchrepro.runners.choice import docker_runner
from torchrepro.stacks.catalogue import find_release, releases_between
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import resolve
from torchrepro.stacks.store import Store

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = [
    ROOT / f"scripts/conformance/{name}.py" for name in ("conformance", "runtime", "compiled")
]
RESULTS = ROOT / "scripts/conformance/results.json"
SLIM_RESULTS = ROOT / "scripts/conformance/slim.json"
PAGE = ROOT / "docs/conformance.md"
GPUS = 2

_INTRODUCTION = f"""\
# What works on virtual GPUs

`python scripts/sweep.py` writes this page. It runs `scripts/conformance/conformance.py` on each
release with the docker runner and {GPUS} virtual GPUs. Each row is a function in
`scripts/conformance/operations.py`: layers run forward and backward, `dp` is DataParallel, and
`ddp` is DistributedDataParallel with one process per device. The rows from `graph_training` on are
in `scripts/conformance/runtime.py`: [CUDA graphs](gpus.md#cuda-graphs), memory that is mapped or
shared, and events. The last four are in `scripts/conformance/compiled.py`: `torch.compile` on the
CPU, with its values checked; on a virtual GPU, forward and backward; the same with CUDA graphs; and
a Triton kernel with autotuning. See [compile.md](compile.md).

| Mark | Meaning |
| --- | --- |
| values | It ran, and every value was computed. Layers without dropout agreed with the CPU. |
| ok | It ran with its kernels skipped, and with a stand-in for every call. |
| ok* | The same, and torch itself read a value back, so a verdict needs `--ignore-values`. |
| unknown | It compiled and ran, and its values could not be computed. |
| - | The release has no such API. |
| FAIL | It failed; the reason is below the table. |
"""

_SLIM_STACKS = """\
## Slim stacks

`python scripts/sweep_slim.py` runs `scripts/conformance/without_cuda.py` with the docker runner
and no GPU, on each release's [slim stack](stacks.md#what-is-fetched) and on the stack that has
every part. Its cells are work on the CPU, compared to the bit; attempts to use CUDA; the constants
and the plain questions of five of torch's modules; and the name of each op, which is
most of the count.
"""


def mark(result: dict[str, Any], computes: bool) -> str:
    if result["status"] == "pass":
        return "ok*" if result["reads_back"] else "values" if computes else "ok"
    if result.get("why") == "readback a copy to the host":
        return "unknown"
    return "-" if result["status"] == "no API" else "FAIL"


def page(results: dict[str, Any]) -> str:
    """Releases in a row with the same marks share a column."""
    cells = list(dict.fromkeys(name for run in results.values() for name in run["cells"]))
    versions = [release.version for release in releases_between(None, None)]

    def marks(version: str) -> list[str]:
        return [results.get(version, {}).get("cells", {}).get(name, "not run") for name in cells]

    runs = [list(run) for _, run in groupby(versions, marks)]
    header = ["Operation", *(" to ".join(dict.fromkeys([run[0], run[-1]])) for run in runs)]
    rows = zip(map(code, cells), *(marks(run[0]) for run in runs), strict=True)
    failures = [
        f"- {version}, {name}: {code(text)}\n"
        for version, run in results.items()
        for name, text in run["failures"].items()
    ]
    layers = Counter(run["layer"] for run in results.values())
    measured = " and ".join(f"{count} on {code(layer)}" for layer, count in layers.items())
    return (
        f"{_INTRODUCTION}\n{table(header, rows)}\n\n{''.join(failures) or 'No cell fails.'}\n\n"
        f"By the version of the GPU layer, the releases that were measured are {measured}.\n\n"
        f"{_full_stacks(results)}\n\n{_slim_stacks(json.loads(SLIM_RESULTS.read_bytes()))}"
    )


def _slim_stacks(results: dict[str, Any]) -> str:
    differing = [f"{code(name)} on {v}" for v, run in results.items() for name in run["differ"]]
    agree, again = (sum(run[key] for run in results.values()) for key in ("agree", "run again"))
    return (
        f"{_SLIM_STACKS}\nOn {len(results)} stacks, {agree} cells agree, and {again} would be "
        f"run again with the part that they lack. "
        + (f"These differ: {', '.join(differing)}.\n" if differing else "No other cell differs.\n")
    )


def write_results(file: Path, results: dict[str, Any]) -> None:
    lines = (f'"{key}": {json.dumps(results[key])}' for key in sorted(results, key=Version))
    write_atomically(file, "{\n" + ",\n".join(lines) + "\n}\n")


def _full_stacks(results: dict[str, Any]) -> str:
    compared = {v: run["differs_if_full"] for v, run in results.items() if "differs_if_full" in run}
    differing = [f"{code(name)} on {v}" for v, names in compared.items() for name in names]
    outcome = f"These cells differ: {', '.join(differing)}." if differing else "Every cell agrees."
    return (
        "The table is of [lean stacks](stacks.md) where a release has one. `--full` has compared "
        f"{len(compared)} of those releases with their full stacks. {outcome}"
    )


def measure(prober: Prober, stack: StackSpec) -> dict[str, Any] | None:
    gpus = GpuRequest(GPUS, "virtual")
    scripts = (load_reproducer(each, Invocation(processes=0)) for each in SCRIPTS)
    runs = [prober.run(Request(script, stack, gpus)) for script in scripts]
    records = [run.record for run in runs if run.record and run.record.observation.facts]
    if len(records) < len(runs):
        reasons = "; ".join(run.judgement.reason for run in runs)
        prober.progress.note(f"{stack.title}: not run: {reasons}")
        return None
    facts = {name: fact for each in records for name, fact in each.observation.facts.items()}
    cells: dict[str, Any] = {name: cell for name, cell in facts.items() if isinstance(cell, dict)}
    gpu = records[0].setup.gpu
    return {
        "layer": gpu.layer,
        "cells": {name: mark(cell, gpu.computes) for name, cell in cells.items()},
        "failures": {name: c["why"] for name, c in cells.items() if mark(c, True) == "FAIL"},
    }


def sweep(versions: list[str], results: dict[str, Any], full: bool) -> None:
    store = Store.from_environment(TerminalProgress())
    prober = Prober(store, docker_runner(store), timeout=1500)
    for release in map(find_release, versions) if versions else releases_between(None, None):
        version = release.version
        if full and not (version in results and resolve(StackSpec(release), store).info.lean):
            continue
        if not (run := measure(prober, StackSpec(release, full=full))):
            continue
        if full:
            lean = results[version]["cells"]
            differing = [name for name in lean if run["cells"].get(name) != lean[name]]
            results[version]["differs_if_full"] = differing
            store.progress.note(f"{version}: {differing or 'every cell agrees'}")
        else:
            results[version] = run
            store.progress.note(f"{version}: {run['failures'] or 'no cell fails'}")
        write_results(RESULTS, results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="*")
    parser.add_argument("--table-only", action="store_true", help="run nothing")
    parser.add_argument("--full", action="store_true", help="compare full stacks with the table")
    options = parser.parse_args()
    results = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}
    if not options.table_only:
        sweep(options.versions, results, options.full)
    write_atomically(PAGE, page(results))


if __name__ == "__main__":
    main()
