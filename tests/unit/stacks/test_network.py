"""pip's and uv's network, from real files, with the real pip."""

import os
import subprocess
import sys

import pytest

from torchrepro.errors import UsageError
from torchrepro.runners.local import LocalRunner
from torchrepro.runners.protocol import Job
from torchrepro.stacks import network

A, B, C = (f"http://127.0.0.1:9/{name}" for name in "abc")


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    for name, folder in {"HOME": "", "XDG_CONFIG_HOME": "user", "XDG_CONFIG_DIRS": "all"}.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return write


def test_pips_files_are_read_as_pip_reads_them_and_only_once(write, tmp_path, monkeypatch):
    write("all/pip/pip.conf", f"[global]\nindex_url = {A}\nproxy = {C}\nquiet = 3\nuser = true")
    lists = f"extra-index-url =\n  {B}\n  {C}\ntrusted-host =\n  one\n  two\nfind-links = wheels"
    write("user/pip/pip.conf", f"[global]\nextra-index-url = {A}\n[install]\n{lists}")
    write("wheels/README", "")
    write("pip.py", "raise SystemExit('a file in the current folder ran')")
    expected = {
        "UV_DEFAULT_INDEX": A,
        "UV_EXTRA_INDEX_URL": f"{B} {C}",
        "UV_INSECURE_HOST": "one two",
        "UV_FIND_LINKS": str(tmp_path / "wheels"),
        "HTTPS_PROXY": C,
    }
    assert network.network_environment().items() >= expected.items()

    monkeypatch.delattr(network, "run_helper")
    monkeypatch.setenv("PIP_INDEX_URL", B)
    assert network.network_environment()["UV_DEFAULT_INDEX"] == B


@pytest.mark.parametrize(
    "text",
    [
        f'index-url = "{B}"',
        f'index-url = "{C}"\n[pip]\nindex-url = "{B}/"',
        f'[[index]]\nurl = "{C}"\n[[index]]\nurl = "{B}"\ndefault = true',
    ],
)
def test_uvs_file_comes_after_its_variables_and_before_pip(write, monkeypatch, text):
    monkeypatch.setenv("PIP_INDEX_URL", A)
    write("all/uv/uv.toml", f'index-url = "{C}"')
    assert network.index_url() == C
    write("user/uv/uv.toml", text)
    assert network.index_url() == B
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    assert network.index_url() == A
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"named={C}")
    assert network.index_url() == C


@pytest.mark.parametrize("name", ["pip/pip.conf", "uv/uv.toml"])
def test_a_damaged_file_is_named(write, name):
    write(f"user/{name}", "this is no setting")
    with pytest.raises(UsageError, match="cannot be read; correct it") as raised:
        network.index_url()
    assert name in str(raised.value)


def test_the_local_runner_inherits_the_way_to_the_network_and_no_more(monkeypatch):
    kept = {"https_proxy": A, "NO_PROXY": "localhost", "SSL_CERT_FILE": "/ca.pem"}
    for name, value in (kept | {"A_SECRET": "x"}).items():
        monkeypatch.setenv(name, value)
    lines = LocalRunner().run(Job(["env"], {}), 60).decode().splitlines()
    seen = dict(line.split("=", 1) for line in lines)
    assert seen.items() >= kept.items() and "A_SECRET" not in seen


def test_the_slow_libraries_are_not_imported_until_they_are_needed():
    code = (
        "import sys, torchrepro.stacks.stack, torchrepro.doctor.checks\n"
        "print(*{'pypi_simple', 'pip', 'requests', 'docker'} & {*sys.modules}, end='')"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == ""
