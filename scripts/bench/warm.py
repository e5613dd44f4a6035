"""What should be quick once a stack is stored, and what should stay small."""

import shutil
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

from timing import TORCHREPRO, Row, medians, peak_megabytes, seconds

from torchrepro.progress import Progress
from torchrepro.runners.base_image import BASE_IMAGE
from torchrepro.stacks.catalogue import find_release
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import installed, resolve
from torchrepro.stacks.store import Store

REPORTS = Path(__file__).resolve().parents[2] / "reports"


def measure(work: Path, script: Path, match: str) -> Iterator[Row]:
    store, options = Store.from_environment(Progress()), [f"--match={match}", f"--out={work}/warm"]
    with installed(resolve(StackSpec(find_release("1.4")), store), store) as stack:
        mounts = [f"-v{stack.python_prefix}:/python:ro", f"-v{stack.sites[0]}:/site:ro"]
        bare = ["docker", "run", "--rm", "--network=none", *mounts, f"-v{script}:/s.py:ro"]
        bare += ["-ePYTHONPATH=/site", BASE_IMAGE, "/python/bin/python", "/s.py"]
        run = [*TORCHREPRO, "run", str(script), "--torch=1.4", "--fresh", *options]
        ours, theirs = medians(lambda: _at_rest(run), lambda: _at_rest(bare), rounds=21)
    yield Row(
        "`run --fresh` on a stored stack, against `docker run --network=none`",
        f"{ours:.2f} s against {theirs:.2f} s: {ours - theirs:.2f} s more",
        "at most 0.6 s more",
        ours - theirs <= 0.6,
    )

    bisect = [*TORCHREPRO, "bisect", str(script), "--to=1.13.1", *options]
    seconds(bisect)
    reports = shutil.copytree(REPORTS, work / "reports")
    quick = {
        "A finished bisect, asked again": (bisect, 1.0),
        "`report`, for all five labs": ([*TORCHREPRO, "report", f"--out={reports}"], 1.0),
        "`--help`": ([*TORCHREPRO, "--help"], 0.3),
    }
    for what, (command, limit) in quick.items():
        (taken,) = medians(lambda command=command: seconds(command), rounds=5)  # type: ignore[misc]
        yield Row(what, f"{taken:.2f} s", f"under {limit:g} s", taken < limit)
    yield _scaling(work, reports)
    yield from _memory(work)


def _at_rest(command: list[str]) -> float:
    time.sleep(0.5)  # the engine may still be removing the other side's container
    return seconds(command)


def _scaling(work: Path, reports: Path) -> Row:
    lines = (reports / "dp-o2.evidence.jsonl").read_text().splitlines()

    def report_of(copies: int) -> float:
        folder = work / f"evidence-{copies}"
        folder.mkdir(exist_ok=True)
        marked = (line.replace('"lock":"', f'"lock":"{n}') for n in range(copies) for line in lines)
        (folder / "dp-o2.evidence.jsonl").write_text("\n".join(marked))
        return seconds([*TORCHREPRO, "report", f"--out={folder}"])

    small, large = medians(lambda: report_of(20), lambda: report_of(200), rounds=1)
    return Row(
        f"`report` on {200 * len(lines)} records, against {20 * len(lines)}",
        f"{large:.1f} s against {small:.1f} s: {large / small:.1f} times",
        "at most 10 times",
        large / small <= 10,
    )


def _memory(work: Path) -> Iterator[Row]:
    flood, quiet = work / "flood.py", work / "quiet.py"
    flood.write_text("for _ in range(1000):\n    print('x' * 10**6)\n")
    quiet.write_text("import torch\n")
    out, own_store = f"--out={work}/memory", {"TORCHREPRO_CACHE": str(work / "memory-store")}
    peaks = {
        "a script that prints 1 GB": peak_megabytes(["run", flood, "--torch=1.4", out]),
        "a 2 GB wheel": peak_megabytes(
            ["run", quiet, "--wheel", _padded_wheel(work), out], own_store
        ),
    }
    for what, peak in peaks.items():
        yield Row(f"Peak memory with {what}", f"{peak:.0f} MB", "under 200 MB", peak < 200)


def _padded_wheel(work: Path) -> Path:
    """PyPI has no torch wheel this large, so this one holds only padding."""
    path, info = work / "torch-1.4.0-cp37-cp37m-linux_x86_64.whl", "torch-1.4.0.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("torch/__init__.py", "")
        with wheel.open("torch/padding", "w") as padding:
            for _ in range(2000):
                padding.write(bytes(10**6))
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: torch\nVersion: 1.4.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path
