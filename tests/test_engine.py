"""Contexts, images and credential helpers, with the real engine and a registry on loopback."""

import gc
import gzip
import hashlib
import http.server
import io
import json
import shutil
import socket
import subprocess
import tarfile
import threading
import uuid
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import Notes
from docker.errors import ImageNotFound

from torchrepro import api
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.resources import INSIDE
from torchrepro.runners import base_image, shared_folders
from torchrepro.runners.choice import choose_runner, docker_runner
from torchrepro.runners.container import DockerRunner
from torchrepro.runners.engine import connect, engine_errors
from torchrepro.runners.protocol import Job
from torchrepro.stacks import bytecode, conda
from torchrepro.stacks.store import Store

# The SDK leaves sockets to the collector: after a failed connection, a build or a pull.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture(autouse=True)
def collect_sockets_before_the_next_test():
    yield
    gc.collect()


@pytest.fixture
def empty(tmp_path):
    return Store(tmp_path / "store", 10**11, Notes())


@pytest.fixture
def config(engine, tmp_path, monkeypatch):
    """Docker's config.json, in a folder of this test's. The engine stays the same."""
    if not shutil.which("docker"):
        pytest.skip("needs the docker command")
    query = ["docker", "context", "inspect", "--format={{.Endpoints.docker.Host}}"]
    host = subprocess.check_output(query, text=True).strip()
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("DOCKER_CONTEXT", "default")
    for name, address in {"live": host, "dead": f"unix://{tmp_path}/absent"}.items():
        command = ["docker", "context", "create", name, f"--docker=host={address}"]
        subprocess.run(command, check=True, capture_output=True)
    monkeypatch.setenv("DOCKER_CONTEXT", "live")
    (tmp_path / "config.json").write_text('{"currentContext": "dead"}')
    return tmp_path / "config.json"


def test_docker_context_comes_between_docker_host_and_the_current_context(config, monkeypatch):
    with closing(connect()) as client:
        assert client.ping()
    monkeypatch.setenv("DOCKER_CONTEXT", "typo")
    with pytest.raises(UnavailableError, match="DOCKER_CONTEXT names 'typo'"):
        connect()
    monkeypatch.delenv("DOCKER_CONTEXT")
    with pytest.raises(UnavailableError, match="answers in the context dead"):
        connect()
    monkeypatch.setenv("DOCKER_CONTEXT", "live")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{config.parent}/absent")
    with pytest.raises(UnavailableError, match=r"No Docker engine answers\."):
        connect()


@pytest.fixture
def name(engine):
    name = f"torchrepro-test:{uuid.uuid4().hex[:8]}"
    yield name
    with suppress(ImageNotFound):
        engine.images.remove(name, force=True)  # its container may still be removing itself


@pytest.fixture
def marked(engine, name):
    """The base image with variables of its own, one of them as NVIDIA's images have it."""
    text = f"FROM {base_image.BASE_IMAGE}\nENV MARK={name} NVIDIA_VISIBLE_DEVICES=all"
    return engine.images.build(fileobj=io.BytesIO(text.encode()), tag=name, rm=True)[0]


def test_a_users_image_stands_in_for_the_base_image(marked, name, empty, monkeypatch):
    monkeypatch.delattr(base_image, "find_base_image")
    runner = docker_runner(empty, name)
    with closing(runner.client):
        seen = runner.run(Job(["env"], {}), 60).decode().split()
    assert runner.image_id == marked.id
    assert {f"MARK={name}", "NVIDIA_VISIBLE_DEVICES=void"} <= {*seen}


def test_an_image_never_falls_back_to_the_local_runner(empty, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    with pytest.raises(UnavailableError, match="No Docker engine answers"):
        choose_runner(None, empty, trusted=True, image="mine")


def test_a_job_can_name_its_own_image(engine, marked, name):
    runner = DockerRunner(engine, base_image.BASE_IMAGE)
    assert b"MARK=" in runner.run(Job(["env"], {}, image=name), 60)
    assert b"MARK=" not in runner.run(Job(["env"], {}), 60)
    assert runner.image_id == engine.images.get(base_image.BASE_IMAGE).id != runner.id_of(name)


def one_file_tar():
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.addfile(tarfile.TarInfo(uuid.uuid4().hex))
    return data.getvalue()


def test_an_imported_image_is_for_amd64(engine, name, tmp_path):
    (tmp_path / "root.tar").write_bytes(one_file_tar())
    base_image.import_image(engine, tmp_path / "root.tar", name)
    assert engine.images.get(name).attrs["Architecture"] == "amd64"


@pytest.fixture
def registry(engine):
    """Serves one empty image as `amd64`, and as `arm64` one for that processor."""
    bodies = {"/v2/": b"{}"}
    manifest_type = "application/vnd.docker.distribution.manifest.v2+json"

    def digest(data):
        return f"sha256:{hashlib.sha256(data).hexdigest()}"

    def blob(repository, kind, data):
        bodies[f"/v2/{repository}/blobs/{digest(data)}"] = data
        media = f"application/vnd.docker.{kind}"
        return {"mediaType": media, "size": len(data), "digest": digest(data)}

    for processor in ("amd64", "arm64"):
        layer = one_file_tar()
        root = {"type": "layers", "diff_ids": [digest(layer)]}
        image = json.dumps({"architecture": processor, "os": "linux", "rootfs": root, "config": {}})
        manifest = {
            "schemaVersion": 2,
            "mediaType": manifest_type,
            "config": blob(processor, "container.image.v1+json", image.encode()),
            "layers": [blob(processor, "image.rootfs.diff.tar.gzip", gzip.compress(layer))],
        }
        data = json.dumps(manifest).encode()
        for reference in ("latest", digest(data)):
            bodies[f"/v2/{processor}/manifests/{reference}"] = data

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            unknown = b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}'
            body = bodies.get(self.path, unknown)
            self.send_response(404 if body is unknown else 200)
            self.send_header(
                "Content-Type", "application/json" if body is unknown else manifest_type
            )
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Docker-Content-Digest", digest(body))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def handle(self):
            if self.request.recv(1, socket.MSG_PEEK) != b"\x16":  # the engine tries TLS first
                super().handle()

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield (address := f"127.0.0.1:{server.server_port}")
        server.shutdown()
    for processor in ("amd64", "arm64"):
        with suppress(ImageNotFound):
            engine.images.remove(f"{address}/{processor}")


def test_an_image_is_pulled_though_the_credential_helper_is_missing(
    engine, registry, config, empty
):
    config.write_text('{"credsStore": "not-installed"}')
    runner = docker_runner(empty, f"{registry}/amd64")
    runner.client.close()
    assert runner.image_id == engine.images.get(f"{registry}/amd64").id
    assert "docker-credential-not-installed" in empty.progress.said[0]


@pytest.mark.filterwarnings("ignore:docker-credential")
def test_a_build_names_the_missing_credential_helper(config):
    config.write_text('{"credsStore": "not-installed"}')
    with (
        pytest.raises(UnavailableError, match=r"credential helper failed.*credsStore"),
        closing(connect()) as client,
        engine_errors("building"),
    ):
        client.api.build(fileobj=io.BytesIO(b"FROM scratch"))


def test_an_image_that_cannot_be_had_is_named(engine, registry):
    runner = DockerRunner(engine, base_image.BASE_IMAGE)
    with pytest.raises(UsageError, match="typo is not here and cannot be pulled"):
        runner.id_of(f"{registry}/typo")
    with pytest.raises(UnavailableError, match="is not here and cannot be pulled"):
        runner.id_of("127.0.0.1:9/down")
    for malformed in ("", "two words", f"{registry}/UPPER", f"http://{registry}/amd64"):
        with pytest.raises(UsageError, match="is not an image"):
            runner.id_of(malformed)


def test_an_image_for_another_processor_is_refused(engine, registry):
    engine.images.pull(f"{registry}/arm64", platform="linux/arm64")
    with pytest.raises(UnavailableError, match="is not for linux/amd64"):
        DockerRunner(engine, f"{registry}/arm64").run(Job(["true"], {}), 60)


def test_a_pulled_base_image_gets_its_name_and_a_refusal_keeps_its_words(
    engine, registry, name, empty, monkeypatch
):
    monkeypatch.setattr(base_image, "BASE_IMAGE", name)
    monkeypatch.setattr(base_image, "_can_be_made_here", lambda: False)
    monkeypatch.setattr(base_image, "_OFFICIAL", f"{registry}/typo")
    with pytest.raises(UnavailableError, match="manifest unknown"):
        base_image.find_base_image(engine, empty)
    monkeypatch.setattr(base_image, "_OFFICIAL", f"{registry}/amd64")
    assert base_image.find_base_image(engine, empty) == (
        name,
        engine.images.get(f"{registry}/amd64").id,
    )


def test_docker_from_the_snap_is_named(engine, empty):
    """AppArmor's refusal is played by a container that prints its words."""
    runner = DockerRunner(engine, docker_runner(empty).image)
    runner._info["DockerRootDir"] = "/var/snap/docker/common/var-lib-docker"
    with pytest.raises(UnavailableError, match="Ubuntu's snap"):
        runner.run(Job(["sh", "-c", "echo exec python: operation not permitted >&2"], {}), 60)


@pytest.mark.parametrize(
    "says",
    [
        {"SecurityOptions": ["name=rootless"], "CgroupDriver": "none"},
        {"Rootless": True, "CgroupVersion": "1"},
    ],
    ids=["docker", "podman"],
)
def test_an_engine_that_ignores_limits_runs_no_report_and_records_none(
    says, engine, tmp_path, monkeypatch
):
    """This engine has cgroups, so it is made to describe itself as one that has none."""
    described = engine.info() | says
    monkeypatch.setattr(DockerRunner, "_info", described)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.md").write_text("PyTorch 1.4.0\n\n```python\nraise ValueError('a bug')\n```")
    (tmp_path / "s.py").write_text("print(1)")
    assert "cannot limit" in api.run("r.md").reason
    assert api.run("s.py", torch="1.4.0").verdict == "absent"
    record = json.loads((tmp_path / "reports/runs/s.evidence.jsonl").read_text())
    assert "memory" not in record["setup"]["limits"]


def test_on_a_mac_our_files_are_mounted_from_the_home_folder(engine, empty, tmp_path, monkeypatch):
    runner = docker_runner(empty)
    monkeypatch.setattr(shared_folders, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert shared_folders.as_the_engine_sees(INSIDE).is_relative_to(tmp_path)
    assert b"supervisor.py" in runner.run(Job(["ls", "/in"], {Path("/in"): INSIDE}), 60)


def test_where_a_stack_cannot_run_natively_a_container_compiles_it(engine, store, monkeypatch):
    monkeypatch.setattr(bytecode, "runs_natively", lambda: False)
    with store.scratch() as site:
        (site / "torch").mkdir()
        (site / "torch/a.py").write_text("a = 1")
        bytecode.Bytecode(conda.python_layer("3.7"), store).of_torch(site, lambda: None)
        assert (site / "torch/__pycache__/a.cpython-37.pyc").exists()
