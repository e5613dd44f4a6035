"""The real uv and the index client, against indexes on loopback that serve real wheels."""

import datetime
import hashlib
import http.server
import io
import json
import os
import threading
import zipfile
from urllib.parse import quote, unquote

import pytest
from conftest import Notes

from torchrepro.errors import UnavailableError
from torchrepro.stacks import extras, index, network, uv
from torchrepro.stacks.store import Store

OLD, NEW = "six-1.14.0-py2.py3-none-any.whl", "six-1.16.0-py2.py3-none-any.whl"
LOCAL = "six-1.14.0+cu121-py2.py3-none-any.whl"
DATES = {OLD: "2020-01-15T18:10:19Z", NEW: "2021-05-05T14:18:17Z"}
PERIOD_END = datetime.date(2020, 2, 14)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@pytest.fixture(scope="module")
def wheels():
    found = {}
    for file in index.list_files("six"):
        if file.filename in DATES:
            with index.fetch(file.url) as response:
                found[file.filename] = response.content
    return found


def rebuilt(wheel):
    """The same files under another hash, as another index's build has."""
    data = io.BytesIO(wheel)
    with zipfile.ZipFile(data, "a") as archive:
        archive.writestr("rebuilt.txt", "")
    return data.getvalue()


@pytest.fixture
def serve(wheels, tmp_path, monkeypatch):
    """Starts an index of six. Nothing of this machine's own settings is left."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    servers = []

    def serve(files=wheels, kind="json", page=None):
        if kind == "json":
            listed = [
                {"filename": name, "url": name, "hashes": {"sha256": sha256(data)}}
                | {"upload-time": DATES[name]}
                for name, data in files.items()
            ]
            listing = json.dumps({"meta": {"api-version": "1.1"}, "name": "six", "files": listed})
        else:
            listing = "".join(
                f'<a href="{quote(name)}#sha256={sha256(data)}">{name[:12]}..</a>'
                for name, data in files.items()
            )
        bodies = {f"/six/{name}": data for name, data in files.items()}
        bodies["/six/"] = (page or listing).encode()
        media = "application/vnd.pypi.simple.v1+json" if kind == "json" else "text/html"

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_HEAD(self):
                body = bodies.get(unquote(self.path), b"")
                self.send_response(200 if body else 404)
                self.send_header("Content-Type", media if self.path[-1] == "/" else "binary/zip")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                return body

            def do_GET(self):
                self.wfile.write(self.do_HEAD())

            def log_message(self, *args):
                pass

        servers.append(server := http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def empty(tmp_path):
    return Store(tmp_path / "store", 10**11, Notes())


def assert_a_locked_install_works(wheels, folder):
    locked = [f"six==1.14.0 --hash=sha256:{sha256(wheels[OLD])}"]
    uv.install(locked, "3.7", folder / "site", folder, lambda: None)
    assert (folder / "site/six-1.14.0.dist-info").exists()
    assert not (folder / "site/rebuilt.txt").exists()


def test_json_and_html_indexes_are_listed(serve, wheels):
    old = index.list_files("Six", serve())[0]
    assert (old.filename, old.uploaded) == (OLD, datetime.date(2020, 1, 15))
    assert old.sha256 == sha256(wheels[OLD])

    (local,) = index.list_files("six", serve({LOCAL: wheels[OLD]}, "html") + "/")
    assert (local.filename, local.uploaded, local.sha256) == (LOCAL, None, old.sha256)
    with index.fetch(local.url) as response:
        assert response.content == wheels[OLD]


def test_a_bare_json_page_is_enough(serve):
    page = json.dumps({"files": [{"filename": OLD, "url": OLD, "yanked": "a reason"}]})
    (file,) = index.list_files("six", serve(page=page))
    assert (file.yanked, file.sha256) == (True, None)


@pytest.mark.parametrize("page", ["<html>", "[]", "{}", '{"files": [{}]}'])
def test_a_page_that_is_no_listing_is_named(serve, page):
    with pytest.raises(UnavailableError, match="not a package index's page"):
        index.list_files("six", serve(page=page))


@pytest.mark.parametrize("has", [NEW, LOCAL, OLD])
@pytest.mark.parametrize("variable", ["PIP_EXTRA_INDEX_URL", "UV_INDEX"])
def test_an_extra_index_does_not_break_a_locked_install(
    serve, wheels, tmp_path, monkeypatch, variable, has
):
    monkeypatch.setenv("PIP_INDEX_URL", serve())
    monkeypatch.setenv(variable, serve({has: rebuilt(wheels[OLD])}, "html"))
    assert_a_locked_install_works(wheels, tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        None,
        'exclude-newer = "2001-01-01"',
        'exclude-newer-package = { six = "2001-01-01" }',
        '[pip]\nexclude-newer = "2001-01-01"',
    ],
)
def test_a_date_limit_does_not_break_a_locked_install(serve, wheels, tmp_path, monkeypatch, text):
    (tmp_path / "uv").mkdir()
    (tmp_path / "uv/uv.toml").write_text(f'index-url = "{serve()}"\n{text or ""}')
    monkeypatch.setenv("PIP_INDEX_URL", serve({}))  # uv's own setting comes first
    if text is None:
        monkeypatch.setenv("UV_EXCLUDE_NEWER", "2001-01-01")
    assert_a_locked_install_works(wheels, tmp_path)


def choose(store, requirement="six", **options):
    wheels = extras.choose_wheels(store, [requirement], "3.7", PERIOD_END, [], **options)
    return [wheel.pin for wheel in wheels]


def test_a_mirror_without_dates_is_announced_and_not_kept_for_the_period(serve, empty, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", serve(kind="html"))
    assert choose(empty) == choose(empty) == choose(empty, offline=True) == ["six==1.16.0"]
    (said,) = empty.progress.said
    assert "no upload dates" in said and "six==1.16.0" in said

    monkeypatch.setenv("UV_DEFAULT_INDEX", "http://127.0.0.1:9")
    assert choose(empty) == ["six==1.16.0"] and len(empty.progress.said) == 2

    monkeypatch.setenv("UV_DEFAULT_INDEX", serve())
    assert choose(empty) == ["six==1.14.0"] and len(empty.progress.said) == 2

    monkeypatch.delattr(network, "pip_setting")  # a warm run asks pip nothing
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    assert choose(empty) == ["six==1.14.0"]


def test_a_pin_needs_no_dates(serve, empty, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", serve(kind="html"))
    assert (choose(empty, "six==1.16.0"), empty.progress.said) == (["six==1.16.0"], [])


def test_pips_extra_index_does_not_hide_the_periods_release(serve, wheels, empty, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", serve())
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", serve({NEW: wheels[NEW]}))
    assert choose(empty) == ["six==1.14.0"]
