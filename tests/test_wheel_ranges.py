"""Parts of a real torch wheel, through an index on loopback that can misbehave."""

import base64
import csv
import http.server
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from conftest import ROOT, Notes

from torchrepro.errors import UnavailableError
from torchrepro.evidence.tracebacks import Frame
from torchrepro.files import sha256_of
from torchrepro.history.published_code import code_at, names_in
from torchrepro.stacks import index
from torchrepro.stacks.catalogue import find_release, releases_between
from torchrepro.stacks.lean.layers import TorchLayers
from torchrepro.stacks.members.layout import is_for_cuda, layout_of
from torchrepro.stacks.members.remote import address_of
from torchrepro.stacks.members.sources import torch_wheel
from torchrepro.stacks.store import Store

TORCH = torch_wheel(find_release("1.0.1"))  # the smallest
FILE = f"torch-{TORCH.version}-{TORCH.build}.whl"
SLIM = frozenset({"cuda"})


def layers_in(folder):
    store = Store(folder, 10**10, Notes())
    return store, TorchLayers(store, "torch", "3.7", [TORCH], layout=layout_of(TORCH))


@pytest.fixture
def mirror(monkeypatch):
    """Its `fault` befalls the largest range that a slim stack needs."""
    upstream = address_of(TORCH)
    largest = max((e for e in layout_of(TORCH).spans if not e.for_cuda), key=lambda e: e.size)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.endswith(".whl"):
                return self.answer(
                    200, {"Content-Type": "text/html"}, [f'<a href="/{FILE}">x</a>'.encode()]
                )
            may_hang = server.fault == "slow to open" and self.headers["Range"] == "bytes=0-0"
            if may_hang and not server.first_to_open.acquire(blocking=False):
                return server.ended.wait()
            asked = "" if server.fault == "no ranges" else self.headers.get("Range", "")
            with index.fetch(upstream, {"Range": asked} if asked else {}) as real:
                kept = ("Content-Length", "Content-Range")
                headers = {name: real.headers[name] for name in kept if name in real.headers}
                chunks = real.iter_content(1 << 20)
                is_hit = asked.startswith(f"bytes={largest.start}-")
                return self.answer(
                    real.status_code, headers, self.spoilt(chunks) if is_hit else chunks
                )

        def spoilt(self, chunks):
            yield next(chunks)
            if server.fault == "stall":
                server.stalled.set()
                self.rfile.read(1)
            elif server.fault == "cut once":
                server.fault = None
            else:
                *most, last = chunks
                yield from most
                yield last[:-1] + bytes([last[-1] ^ 0x80 * (server.fault == "corrupt")])

        def answer(self, status, headers, chunks):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            with suppress(ConnectionError):
                for chunk in chunks:
                    self.wfile.write(chunk)
                    server.sent += len(chunk)

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.fault, server.sent, server.stalled = None, 0, threading.Event()
        server.first_to_open, server.ended = threading.Lock(), threading.Event()
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{server.server_port}/simple")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.ended.set()
        server.shutdown()


def assert_as_published(site):
    with next(site.glob("torch-*.dist-info/RECORD")).open() as record:
        rows = [row for row in csv.reader(record) if row[1] and not is_for_cuda(row[0])]
    hashes = {n: base64.urlsafe_b64decode(h[7:] + "=").hex() for n, h, _ in rows if "bin/" not in n}
    assert len(hashes) > 200
    assert {name: sha256_of(site / name) for name in hashes} == hashes
    assert os.access(site / "torch/lib/torch_shm_manager", os.X_OK)


@pytest.mark.parametrize(
    ("fault", "least", "most"),
    [
        ("cut once", 0.05, 1 / 6),
        ("slow to open", 0.05, 1 / 6),
        ("no ranges", 1, 1.2),
        ("corrupt", 1, 3),
    ],
)
def test_a_slim_layer_has_the_published_files(mirror, tmp_path, fault, least, most):
    mirror.fault = fault
    store, layers = layers_in(tmp_path)
    with store.use(layers.without(SLIM)) as slim:
        assert_as_published(slim / "site-packages")
        assert (slim / "site-packages/torch/lib/libcaffe2_gpu.so").stat().st_size < 1_000_000
    assert least <= mirror.sent / layout_of(TORCH).directory.end <= most
    assert store.has_built(layers.full) == (least == 1)  # a whole wheel is not fetched twice
    store.prune(0)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_download_leaves_nothing(mirror, tmp_path, how):
    mirror.fault = "stall"
    code = "import sys, pathlib, test_wheel_ranges as t; store, layers = t.layers_in(pathlib.Path(sys.argv[1])); store.use(layers.without(t.SLIM)).__enter__()"
    command = [sys.executable, "-c", code, tmp_path]
    with subprocess.Popen(
        command, cwd=os.path.split(__file__)[0], stderr=subprocess.DEVNULL
    ) as run:
        assert mirror.stalled.wait(60)
        run.send_signal(how)
        assert run.wait(20)
    assert not [*(tmp_path / "layers").iterdir()]
    mirror.fault = None
    store, layers = layers_in(tmp_path)
    with store.use(layers.without(SLIM)) as slim:
        assert_as_published(slim / "site-packages")
    assert not [*(tmp_path / "scratch").iterdir()]
    store.prune(0)


def test_an_index_that_is_turned_off_is_not_asked(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    store, layers = layers_in(tmp_path)
    with pytest.raises(UnavailableError), store.use(layers.without(SLIM)):
        pass
    assert mirror.sent == 0


def test_each_release_has_a_lock_of_its_members():
    for release in releases_between(None, None):
        layout = layout_of(torch := torch_wheel(release))
        assert sum(span.size for span in layout.spans) == torch.size
        assert bool(layout.hooks) != release.version.startswith(("1.2.", "1.3.", "1.4."))


def test_each_slim_stack_has_been_compared_with_its_lean_one():
    swept = json.loads((ROOT / "scripts/conformance/slim.json").read_bytes())
    for release in releases_between(None, None):
        if layout_of(torch_wheel(release)).hooks:
            assert (release.version, swept[release.version]["differ"]) == (release.version, [])


def test_a_few_files_tell_which_names_a_release_has():
    names = ["torch.Tensor.tile", "torch.distributed._tensor", "torch.nn.Mish", "torch.ones"]
    older, newer = (torch_wheel(find_release(each)) for each in ("1.7.1", "2.0.0"))
    assert names_in(older, [*names, "torch.native_channel_shuffle"]) == ["torch.ones"]
    assert names_in(newer, names) == names


def test_a_few_files_tell_whether_a_function_has_changed():
    frames = [Frame("site-packages/torch/serialization.py", 1, "load")]
    wheels = (torch_wheel(find_release(each)) for each in ("2.5.0", "2.5.1", "2.6.0"))
    first, patched, later = (code_at(each, frames) for each in wheels)
    assert first == patched != later
