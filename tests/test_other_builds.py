"""torch from an image, a folder of wheels or an index on loopback, instead of the catalogue."""

import io
import json

import pytest
from conftest import ROOT, edge
from loopback_files import serving, write_wheel

IMAGE = "torchrepro:torch-1.4"
BASE = "torchrepro-base:bookworm"


@pytest.fixture
def derived_image(engine, cli):
    """Makes an image from the built stack, with one more Dockerfile line."""
    if not engine.images.list(IMAGE):
        cli("build", "torch-1.4")
    made = []

    def make(tag, line):
        dockerfile = io.BytesIO(f"FROM {IMAGE}\n{line}".encode())
        engine.images.build(fileobj=dockerfile, tag=f"torchrepro-test:{tag}", rm=True)
        made.append(f"torchrepro-test:{tag}")
        return made[-1]

    yield make
    for name in set(made):
        engine.images.remove(name)


def test_an_image_runs_on_virtual_gpus_with_its_own_apex(cli, derived_image):
    flags = ("--gpus=2", "--gpu=virtual", "--match=invalid storage offset")
    result = cli.json("run", ROOT / "labs/lstm-o1/repro.py", "--image", IMAGE, *flags)
    assert (result["verdict"], result["torch"], result["gpu"]) == ("reproduced", "1.4.0", "virtual")
    report = (cli.folder / result["report"]).read_text()
    assert f"from the image `{IMAGE}`" in report and "third party" not in report


def test_the_key_holds_the_images_id_and_its_variables_are_kept(cli, derived_image):
    script = cli.write(
        "script.py", "import os\nprint(os.environ['BUILD'], os.environ['PYTHONPATH'])"
    )
    seen = []
    for build in ("one", "one", "two"):
        image = derived_image("moving", f"ENV BUILD={build} PYTHONPATH=/its/own")
        result = cli.json("run", script, "--image", image, "--match=one .*/its/own")
        seen.append((result["verdict"], result["reused"]))
    assert seen == [("reproduced", False), ("reproduced", True), ("absent", False)]


def test_a_list_of_images_is_searched_in_its_order(cli, derived_image):
    images = [derived_image(tag, f"ENV BAD={bad}") for tag, bad in (("c", 0), ("b", 1), ("a", 1))]
    script = cli.write("script.py", "import os\nassert os.environ['BAD'] == '0', 'the bug'")
    result = cli.json("bisect", script, "--images", ",".join(images), "--bad=a")
    assert (result["appeared"], result["fixed"]) == (edge(images[0], images[1], None), None)


def test_an_image_without_python_or_torch_is_refused(cli, derived_image):
    script = cli.write("script.py", "import torch")
    no_torch = derived_image(
        "bare",
        "ENV PYTHONHOME=/opt/stack/python\nRUN rm /opt/stack/python/lib/python3.7/site-packages/torch/version.py",
    )
    for image, words in ((BASE, "has no Python"), (no_torch, "has no torch")):
        result = cli.json("run", script, "--image", image)
        assert (result["exit"], words in result["error"]) == (2, True)


NIGHTLIES = [f"1.5.0.dev2020020{day}+cpu" for day in range(1, 5)]
CHECK = "import torch\nassert not torch.HAS_THE_BUG, 'the bug'"


@pytest.fixture
def pytorchs_index(cli):
    """Laid out as PyTorch's is: HTML, a folder for each variant, and packages of its own."""
    root = cli.folder / "whl"
    for day, version in enumerate(NIGHTLIES):
        write_wheel(root / "nightly/cpu/torch", "torch", version, f"HAS_THE_BUG = {day >= 2}")
    write_wheel(root / "cu100/only-on-this-index", "only_on_this_index", "1.0")
    needs = ["only-on-this-index==1.0"]
    write_wheel(root / "cu100/torch", "torch", "1.4.0+cu100", "import only_on_this_index", needs)
    for day, version in enumerate(NIGHTLIES):
        vision, torch = version.replace("1.5.0", "0.6.0"), version.removesuffix("+cpu")
        write_wheel(
            root / "nightly/cpu/torchvision",
            "torchvision",
            vision,
            f"DAY = {day}",
            [f"torch=={torch}"],
        )
    write_wheel(root / "cu100/torchvision", "torchvision", "0.5.0+cu100", "", ["torch==1.4.0"])
    with serving(root) as server:
        yield server.address


@pytest.mark.parametrize("how", ["nightly", "folder"])
def test_a_series_of_wheels(cli, pytorchs_index, how):
    axis = "--nightly" if how == "nightly" else "--wheels=whl/nightly/cpu/torch"
    flags = (axis, "--runner=local", "--from=2020-02-02", "--bad=20200204")
    result = cli.json(
        "bisect",
        cli.write("script.py", CHECK),
        *flags,
        env={"TORCHREPRO_TORCH_INDEX": pytorchs_index},
    )
    assert result["appeared"] == edge(NIGHTLIES[1], NIGHTLIES[2])


def test_a_cuda_build_comes_from_pytorchs_index_or_is_said_not_to(cli, pytorchs_index):
    def run(version):
        flags = (cli.write("script.py", "import torch"), "--runner=local", f"--torch={version}")
        return cli.json("run", *flags, env={"TORCHREPRO_TORCH_INDEX": pytorchs_index})

    had, missing, locked = map(run, ("1.4.0+cu100", "1.4.0+cu92", "1.4.0+cu101"))
    assert (had["verdict"], had["torch"], locked["torch"]) == ("absent", "1.4.0+cu100", "1.4.0")
    assert (missing["exit"], "1.4.0+cu92 cannot be had" in missing["reason"]) == (125, True)


def test_builds_that_their_versions_do_not_order_must_be_listed(cli):
    hashes = (("gitf00", False), ("git0aa", True))
    files = [
        write_wheel(cli.folder / "w", "torch", f"1.5.0a0+{h}", f"HAS_THE_BUG = {bug}")
        for h, bug in hashes
    ]
    flags = (cli.write("script.py", CHECK), "--runner=local", "--match=the bug")
    assert "list the files oldest first" in cli.json("bisect", *flags, "--wheels=w")["error"]
    listed = cli.json("bisect", *flags, "--wheels", ",".join(map(str, files)))
    assert listed["appeared"]["by"] == "1.5.0a0+git0aa"


def test_a_nightly_gets_the_torchvision_of_its_day_and_outlives_its_index(cli, pytorchs_index):
    script = cli.write("script.py", "import torchvision\nassert torchvision.DAY < 2, 'the bug'")
    flags = ("--nightly", "--runner=local", "--match=the bug", "--all")
    env = {"TORCHREPRO_TORCH_INDEX": pytorchs_index}
    assert cli.json("bisect", script, *flags, env=env)["appeared"]["by"] == NIGHTLIES[2]

    page = cli.folder / "whl/nightly/cpu/torch/index.html"
    page.write_text(page.read_text().splitlines()[-1])
    assert cli.json("bisect", script, *flags, env=env)["appeared"]["by"] == NIGHTLIES[2]
    assert (
        "60 nightlies" in cli.json("bisect", script, *flags, "--from=2019-01-01", env=env)["error"]
    )


def test_a_cuda_build_gets_packages_that_depend_on_torch(cli, pytorchs_index):
    cli.write("frozen.txt", "torch==1.4.0+cu100\ntorchvision==0.5.0+cu100\ntorchmetrics==0.2.0")
    flags = ("--runner=local", "-r", "frozen.txt")
    result = cli.json(
        "run",
        cli.write("script.py", "import torch"),
        *flags,
        env={"TORCHREPRO_TORCH_INDEX": pytorchs_index},
    )
    assert result["verdict"] == "absent", result
    record = json.loads((cli.folder / "reports/runs/script.evidence.jsonl").read_text())
    assert record["setup"]["stack"]["extras"] == ["torchmetrics==0.2.0", "torchvision==0.5.0+cu100"]


def test_an_image_gets_a_package_that_depends_on_its_torch(cli, derived_image):
    site = "/opt/stack/python/lib/python3.7/site-packages"
    version = f"{site}/torch/version.py"
    image = derived_image(
        "own",
        f"RUN sed -i 's/1.4.0/1.5.0a0+abc/' {version} && mkdir {site}/torchvision-0.6.0a0.dist-info",
    )
    script = cli.write("script.py", "import torchmetrics\ntorchmetrics.Accuracy()")
    packages = ("--with=torchmetrics==0.2.0", "--with=timm==0.1.20")  # timm needs torchvision
    result = cli.json("run", script, "--image", image, *packages)
    assert (result["verdict"], result["torch"]) == ("absent", "1.5.0a0+abc"), result


def test_an_images_volume_keeps_its_files_and_cannot_be_written(cli, derived_image, engine):
    image = derived_image("volume", "RUN mkdir -m 777 /data && echo kept > /data/x\nVOLUME /data")
    before = {each.name for each in engine.volumes.list()}
    script = cli.write("script.py", "assert open('/data/x').read()\nopen('/data/y', 'w')")
    assert "Read-only file system" in cli.json("run", script, "--image", image)["reason"]
    assert {each.name for each in engine.volumes.list()} <= before


@pytest.mark.parametrize("ending", ["raise ValueError('the bug')", "os.abort()", "pass"])
def test_a_probe_that_imports_another_torch_gives_no_verdict(cli, ending):
    cli.write("torch/__init__.py", "from . import version\nfrom .version import __version__")
    cli.write("torch/version.py", "__version__ = '1.2.0'")
    result = cli.probe(f"import os, torch\n{ending}", "--include=torch", "--match=the bug|SIGABRT")
    assert (result["verdict"], result["doubt"]) == ("inconclusive", "other_torch")
