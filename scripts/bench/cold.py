"""Releases that have never been seen, against building an image for each and against bare uv."""

import shutil
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

import certifi
from network import Traffic, counting
from timing import TORCHREPRO, Row, medians, seconds
from uv import find_uv_bin

from torchrepro.progress import Progress
from torchrepro.runners.base_image import BASE_IMAGE
from torchrepro.stacks import conda, locks
from torchrepro.stacks.catalogue import releases_between
from torchrepro.stacks.network import ca_bundle, index_url, network_environment
from torchrepro.stacks.store import Store

BUILT_RELEASES = ("1.4.0", "1.0.0", "1.12.1")
_SERIES = "3.7"
_IMAGE = "torchrepro-bench"
_WITH_PYTHON = f"""\
FROM {BASE_IMAGE}
COPY python {conda.IMAGE_PREFIX}
COPY ca.pem /ca.pem
ENV PATH={conda.IMAGE_PREFIX}/bin:$PATH PIP_CERT=/ca.pem
RUN python -m ensurepip
"""


def measure(work: Path, script: Path, match: str) -> Iterator[Row]:
    """Every side starts with Python and with nothing of torch."""
    store = Store(work / "store", 10**12, Progress())
    env = {"TORCHREPRO_CACHE": str(store.root), "TORCHREPRO_CACHE_LIMIT": "8GB"}
    fetched: dict[str, Traffic] = {}
    with store.use(conda.python_layer(_SERIES)) as python:
        _build_python_image(work, python)

        def with_torchrepro(*arguments: str) -> float:
            store.prune(0)
            options = [f"--match={match}", "--fresh", f"--out={work}/cold"]
            with counting() as fetched[arguments[0]]:
                return seconds([*TORCHREPRO, arguments[0], script, *arguments[1:], *options], env)

        def with_uv() -> float:
            target = work / "uv-site"
            place = ["--target", str(target), "--cache-dir", str(work / "uv-cache")]
            install = [find_uv_bin(), "pip", "install", *place, f"--python={python}/bin/python"]
            with counting() as fetched["uv"]:
                taken = seconds([*install, *_pins(BUILT_RELEASES[0])], network_environment())
            taken += seconds([python / "bin/python", script], {"PYTHONPATH": str(target)})
            for folder in (target, work / "uv-cache"):
                shutil.rmtree(folder)
            return taken

        try:
            built = [_build_and_run(work, script, version) for version in BUILT_RELEASES]
        finally:
            subprocess.run(["docker", "rmi", f"{_IMAGE}:python"], capture_output=True, check=False)
        first = f"--torch={BUILT_RELEASES[0]}"
        ours, bare = medians(lambda: with_torchrepro("run", first), with_uv, rounds=3)
        bisect = with_torchrepro("bisect", "--to=1.13.1")

    sizes = {name: f"{each.megabytes:.0f} MB downloaded" for name, each in fetched.items()}
    what = f"New release ({BUILT_RELEASES[0]}) to a verdict"
    yield Row(
        f"{what}, against `docker build` with pip and `docker run`",
        f"{ours:.1f} s against {built[0]:.0f} s: {built[0] / ours:.1f} times faster; "
        f"{sizes['run']}",
        "5 times faster",
        built[0] / ours >= 5,
    )
    yield Row(
        f"{what}, against `uv pip install` and the script",
        f"{ours:.1f} s against {bare:.1f} s: {ours / bare:.2f} times; "
        f"{sizes['run']} against {fetched['uv'].megabytes:.0f} MB",
        "within 1.3 times",
        ours / bare <= 1.3,
    )
    count = len(releases_between("1.0.0", "1.13.1"))
    every = statistics.mean(built) * count
    yield Row(
        f"Cold bisect, against building and running {count} releases (scaled from {len(built)})",
        f"{bisect:.0f} s against {every:.0f} s: {every / bisect:.1f} times faster; "
        f"{sizes['bisect']}",
        "10 times faster",
        every / bisect >= 10,
    )


def _pins(version: str) -> list[str]:
    return [wheel.pin for wheel in locks.torch_lock(version) if wheel.name in ("torch", "numpy")]


def _build_python_image(work: Path, python: Path) -> None:
    context = work / "python-image"
    shutil.copytree(python, context / "python", symlinks=True)
    shutil.copy(ca_bundle() or certifi.where(), context / "ca.pem")
    (context / "Dockerfile").write_text(_WITH_PYTHON)
    seconds(["docker", "build", "-t", f"{_IMAGE}:python", context])


def _build_and_run(work: Path, script: Path, version: str) -> float:
    context, image = work / f"image-{version}", f"{_IMAGE}:{version}"
    context.mkdir()
    install = f"python -m pip install --no-cache-dir -i {index_url()} {' '.join(_pins(version))}"
    (context / "Dockerfile").write_text(f"FROM {_IMAGE}:python\nRUN {install}\n")
    taken = seconds(["docker", "build", "--no-cache", "--force-rm", "-t", image, context])
    taken += seconds(
        ["docker", "run", "--rm", "-v", f"{script}:/s.py:ro", image, "python", "/s.py"]
    )
    subprocess.run(["docker", "rmi", image], capture_output=True, check=True)
    return taken
