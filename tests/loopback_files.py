"""A folder served on loopback, and small wheels to put in it."""

import hashlib
import http.server
import threading
import zipfile
from contextlib import contextmanager
from functools import partial


def write_wheel(folder, name, version, source="", needs=()):
    """PyPI has no series of small torch builds, so these hold only what a script reads."""
    tag = "cp37-cp37m-linux_x86_64" if name == "torch" else "py3-none-any"
    path, info = folder / f"{name}-{version}-{tag}.whl", f"{name}-{version}.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", source)
        required = "".join(f"Requires-Dist: {each}\n" for each in needs)
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{required}"
        wheel.writestr(f"{info}/METADATA", metadata)
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
        wheel.writestr(f"{info}/RECORD", "")
    path.with_name(f"{path.name}.metadata").write_text(metadata)
    with (folder / "index.html").open("a") as page:
        link = f"{path.name.replace('+', '%2B')}#sha256={hashlib.sha256(path.read_bytes()).hexdigest()}"
        page.write(f'<a href="{link}" data-core-metadata="true">{path.name}</a>\n')
    return path


class _Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.fetched.append(self.path)
        super().do_GET()

    def log_message(self, *args):
        pass


@contextmanager
def serving(folder):
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(_Handler, directory=folder)
    ) as server:
        server.address, server.fetched = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
