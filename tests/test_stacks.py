"""The catalogue, the locks, and installing from them."""

import http.server
import re
import threading
from dataclasses import replace
from functools import partial

import pytest
from conftest import ROOT, Notes

from torchrepro.errors import UnavailableError
from torchrepro.resources import LOCKS
from torchrepro.stacks import catalogue, index, locks
from torchrepro.stacks.network import network_environment
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import installed, resolve
from torchrepro.stacks.store import Store
from torchrepro.stacks.wheels import apex_layer, wheels_layer

DEAD_PROXY = dict.fromkeys(("HTTPS_PROXY", "https_proxy"), "http://127.0.0.1:9") | {
    "UV_HTTP_RETRIES": "0"
}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("1.4", "1.4.0"),
        ("v1.4", "1.4.0"),
        ("1.4.0+cu101", "1.4.0"),
        ("1.10", "1.10.2"),
        ("1.1", "1.1.0"),
        ("1", "1.13.1"),
        (" 1.5.0 ", "1.5.0"),
        ("0.3.0", "0.3.0.post4"),
    ],
)
def test_versions_as_people_type_them(typed, meant):
    assert catalogue.find_release(typed).version == meant


@pytest.mark.parametrize("release", catalogue.releases(), ids=lambda release: release.version)
def test_every_release_is_locked(release):
    wheels = locks.torch_lock(release.version)
    pinned = [*wheels, *locks.python_lock(release.python)]
    assert all(re.fullmatch("[0-9a-f]{64}", package.sha256) for package in pinned)
    assert release.cuda
    if not release.url:
        assert f"torch=={release.version}" in [wheel.pin for wheel in wheels]
        assert release.architectures


def test_locks_name_no_registry():
    with_urls = [path.name for path in LOCKS.glob("*.toml") if "://" in path.read_text()]
    assert with_urls == ["catalogue.toml"]


@pytest.mark.parametrize("name", catalogue.NAMED_STACKS)
def test_every_named_stack_has_its_dockerfile(name):
    assert f"install-stack.sh {name}\n" in (ROOT / "docker" / name / "Dockerfile").read_text()


@pytest.fixture
def empty(tmp_path):
    return Store(tmp_path / "store", 10**11, Notes())


def test_apex_comes_as_python_files_only(empty):
    with empty.use(apex_layer(catalogue.find_apex("2023-10"))) as folder:
        files = [path for path in (folder / "site-packages").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".py"}
    assert len([path for path in files if "amp" in path.parts[-3:-1]]) >= 18


def test_a_wheel_with_another_hash_is_refused(empty):
    wheel = locks.apex_locks()[0].wheel.model_copy(update={"sha256": "0" * 64})
    with (
        pytest.raises(UnavailableError, match="locked hash"),
        empty.use(wheels_layer(empty, "x", "3.7", [wheel])),
    ):
        pass
    assert empty.contents() == []


def test_a_stored_wheel_is_linked_into_the_next_stack(empty):
    small = locks.apex_locks()[0].wheel
    other = next(wheel for wheel in locks.torch_lock("1.4.0") if wheel.name == "setuptools")
    with (
        empty.use(wheels_layer(empty, "one", "3.7", [small])) as one,
        empty.use(wheels_layer(empty, "two", "3.7", [small, other])) as two,
    ):
        assert (one / "site-packages/apex/amp/amp.py").samefile(
            two / "site-packages/apex/amp/amp.py"
        )


def test_a_filled_store_works_offline_and_an_empty_one_says_why_not(cli):
    assert cli.probe("import torch, apex, six", "--with=six")["verdict"] == "absent"
    assert (
        cli.probe("import torch, apex, six", "--with=six", "--fresh", env=DEAD_PROXY)["verdict"]
        == "absent"
    )

    mirror = {
        "TORCHREPRO_CACHE": cli.folder / "empty",
        "TORCHREPRO_CONDA_CHANNEL": "http://127.0.0.1:9/c",
    }
    result = cli.probe("import torch", env=mirror)
    assert (result["verdict"], result["exit"]) == ("inconclusive", 125)
    assert "Check your network" in result["reason"]


def test_pips_settings_are_honoured(monkeypatch, tmp_path):
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)
    config = tmp_path / "pip.conf"
    config.write_text("[global]\nindex-url = http://127.0.0.1:9/mirror\nproxy = http://127.0.0.1:8")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(config))
    env = network_environment()
    assert (env["UV_DEFAULT_INDEX"], env["HTTPS_PROXY"]) == (
        "http://127.0.0.1:9/mirror",
        "http://127.0.0.1:8",
    )


@pytest.fixture(scope="module")
def real_wheel(tmp_path_factory):
    """torch 1.0.0 for Python 3.6: the nearest thing on PyPI to the wheels that are not."""
    file = next(
        f for f in index.list_files("torch") if f.filename.startswith("torch-1.0.0-cp36-cp36m-many")
    )
    path = tmp_path_factory.mktemp("served") / file.filename
    with index.fetch(file.url) as response, path.open("wb") as out:
        out.writelines(response.iter_content(1 << 20))
    yield path
    path.unlink()


def test_a_release_by_url_records_its_hash_and_holds_later_downloads_to_it(empty, real_wheel):
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=real_wheel.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{real_wheel.name}"
        spec = StackSpec(catalogue.find_release("0.4.0").model_copy(update={"url": url}))

        stack = resolve(spec, empty)
        assert f"Recorded sha256 {stack.info.torch_sha256}" in empty.progress.said[0]
        with installed(stack, empty) as folders:
            assert (folders.sites[0] / "torch/__init__.py").exists()

        with_vision = resolve(replace(spec, extras=("torchvision",)), empty)
        names = [pin.partition("==")[0] for pin in with_vision.info.extras]
        assert "torchvision" in names and "torch" not in names

        empty.prune(0)
        size = real_wheel.stat().st_size
        with real_wheel.open("ab") as file:
            file.write(b"changed")
        with (
            pytest.raises(UnavailableError, match="first download had"),
            empty.use(resolve(spec, empty).sites[0]),
        ):
            pass
        with real_wheel.open("ab") as file:
            file.truncate(size)
        server.shutdown()


def test_a_users_wheel_runs_on_python_3_6(cli, real_wheel):
    script = cli.write(
        "script.py",
        "import sys, torch\nprint(sys.version[:3], torch.ones(1).cuda(1).device)\n1 / 0",
    )
    result = cli.json(
        "run",
        script,
        "--wheel",
        real_wheel,
        "--runner=local",
        "--gpus=2",
        "--gpu=virtual",
        "--match=3.6 cuda:1",
    )
    assert (result["verdict"], result["torch"]) == ("reproduced", "1.0.0")
    assert cli.observation()["exception"]["type"] == "ZeroDivisionError"


def test_a_release_that_cannot_be_downloaded_is_inconclusive(cli):
    script = cli.write("script.py", "import torch")
    env = DEAD_PROXY | {"TORCHREPRO_CACHE": cli.folder / "empty"}
    result = cli.json("run", script, "--stack=torch-0.4", "--runner=local", env=env)
    assert (result["verdict"], result["torch"], result["exit"]) == ("inconclusive", "0.4.1", 125)
    assert "--wheel" in result["reason"]


def test_cache_lists_and_prunes(cli, empty):
    with empty.use(apex_layer(catalogue.find_apex("2020-02"))):
        pass
    env = {"TORCHREPRO_CACHE": empty.root}
    assert [layer["title"] for layer in cli.json("cache", env=env)["layers"]] == ["apex 2020-02"]
    assert "Evicted apex 2020-02" in cli("cache", "prune", "--all", env=env).stdout
    assert cli.json("cache", env=env)["layers"] == []
