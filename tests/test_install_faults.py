"""Installs that go wrong, against an index on loopback that serves a real wheel."""

import hashlib
import http.server
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from torchrepro.stacks import index

WHEEL = "six-1.14.0-py2.py3-none-any.whl"


@pytest.fixture(scope="module")
def wheel():
    url = next(file.url for file in index.list_files("six") if file.filename == WHEEL)
    with index.fetch(url) as response:
        return response.content


@pytest.fixture
def mirror(wheel):
    """Its `fault` says how the download goes wrong."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body, kind = wheel, "application/zip"
            if not self.path.endswith(".whl"):
                body, kind = f'<a href="/{WHEEL}">{WHEEL}</a>'.encode(), "text/html"
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if body is wheel and server.fault:
                middle = len(wheel) // 2
                body = wheel[:middle] + (
                    b"\0" * (len(wheel) - middle) if server.fault == "corrupt" else b""
                )
            self.wfile.write(body)
            if server.fault == "stall" and kind == "application/zip":
                server.stalled.set()
                with suppress(ConnectionResetError):
                    self.rfile.read(1)  # ends when the downloader is gone
                server.hung_up.set()

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.fault, server.stalled, server.hung_up = None, threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def install(tmp_path, wheel, mirror):
    """Starts a process that installs the wheel into an empty store, through the mirror."""
    code = """
import sys
from torchrepro.cli.terminal import TerminalProgress
from torchrepro.stacks.store import Store
from torchrepro.errors import UnavailableError
from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.wheels import wheels_layer
store = Store.from_environment(TerminalProgress())
wheel = Wheel(name="six", version="1.14.0", build="", sha256=sys.argv[1], size=40000)
try:
    with store.use(wheels_layer(store, "six", "3.7", [wheel])):
        pass
except (UnavailableError, KeyboardInterrupt) as error:
    sys.exit(str(error))
"""
    env = os.environ | {
        "TORCHREPRO_CACHE": str(tmp_path),
        "UV_DEFAULT_INDEX": f"http://127.0.0.1:{mirror.server_port}/simple",
        "UV_HTTP_RETRIES": "0",
    }
    command = [sys.executable, "-c", code, hashlib.sha256(wheel).hexdigest()]
    return lambda: subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)


def assert_the_next_try_works(install, mirror, store):
    assert not list((store / "layers").iterdir())
    mirror.fault = None
    with install() as process:
        assert process.wait() == 0
    assert len(list(store.glob("layers/*/site-packages/six.py"))) == 1
    assert not list((store / "scratch").iterdir())


@pytest.mark.parametrize("fault", ["cut", "corrupt"])
def test_a_bad_download(install, mirror, tmp_path, fault):
    mirror.fault = fault
    with install() as process:
        assert "try again" in process.communicate()[1].lower()
    assert_the_next_try_works(install, mirror, tmp_path)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_while_a_wheel_is_fetched_and_unpacked(install, mirror, tmp_path, how):
    mirror.fault = "stall"
    with install() as process:
        assert mirror.stalled.wait(60)
        process.send_signal(how)
    assert mirror.hung_up.wait(60)  # uv died with it
    assert_the_next_try_works(install, mirror, tmp_path)


@pytest.fixture
def tiny_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", disk], check=True)


def test_a_full_disk_for_the_store(cli, tiny_disk):
    result = cli.probe("import torch", env={"TORCHREPRO_CACHE": tiny_disk})
    assert (result["verdict"], result["exit"]) == ("inconclusive", 125)
    assert "TORCHREPRO_CACHE" in result["reason"]


def test_a_full_disk_for_the_evidence_loses_nothing(cli, tiny_disk):
    assert cli.probe("pass", "--out", tiny_disk)["verdict"] == "absent"
    result = cli.probe("print('x' * 100000)", "--out", tiny_disk)
    assert (result["exit"], "No space left" in result["reason"]) == (125, True)
    first = (tiny_disk / "script.evidence.jsonl").read_text().splitlines()[0]
    assert json.loads(first)["observation"]["exit_code"] == 0
