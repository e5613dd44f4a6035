"""Loading a script, however it was saved, with only the files that it uses."""

import codecs

import pytest

from torchrepro.errors import UsageError
from torchrepro.issues.reproducer import load_script_or_issue
from torchrepro.labs.manifest import parse_manifest
from torchrepro.reproducers.kinds import load_reproducer
from torchrepro.reproducers.reproducer import Invocation

SAVED_AS = {
    "BOM": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-32": lambda text: text.encode("utf-32"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_editors_save_them(tmp_path, form):
    manifest, script = 'title = """Café\nbug"""\ntorch = "1.4"\n', "# café\nprint('é')\n"
    assert parse_manifest(SAVED_AS[form](manifest), "x") == parse_manifest(manifest.encode(), "x")
    path = tmp_path / "a script é.py"
    path.write_bytes(SAVED_AS[form](script))
    assert load_reproducer(path, Invocation()).files == {path.name: script.encode()}


def test_a_manifest_in_windows_own_encoding_still_opens():
    assert parse_manifest('title = "Café"\ntorch = "1.4"'.encode("cp1252"), "x").title == "Café"


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251", "gbk"])
def test_an_encoding_is_never_guessed(tmp_path, encoding):
    words = {"cp1252": "café", "cp1251": "Ошибка", "gbk": "错误"}[encoding]
    (path := tmp_path / "x.py").write_bytes(f"import os\ns = '{words}'\n".encode(encoding))
    with pytest.raises(UsageError, match="not UTF-8 text: line 2"):
        load_reproducer(path, Invocation())
    path.write_bytes(f"s = '{words}'\n".encode() + f"# {words}\n".encode(encoding))
    assert load_reproducer(path, Invocation()).text.startswith(f"s = '{words}'\n# ")


def test_a_very_deep_expression_is_left_to_the_stack(tmp_path):
    (path := tmp_path / "x.py").write_text(text := "import torch\nx = torch.ones(1)" + " + 1" * 400)
    assert load_reproducer(path, Invocation()).text == text


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"#" * 1_000_001, "too large"), (b"\0\1\2", "not a Python")],
    ids=["huge", "binary"],
)
def test_what_is_no_script_is_refused(tmp_path, data, words):
    (tmp_path / "x.py").write_bytes(data)
    with pytest.raises(UsageError, match=words):
        load_reproducer(tmp_path / "x.py", Invocation())


def test_a_script_gets_only_the_files_that_it_names(tmp_path):
    folder = tmp_path / "bug"
    for name in (
        "pkg/__init__.py",
        "pkg/deep/m.py",
        "data.json",
        "other.py",
        "torch/__init__.py",
        ".env",
        "../up.txt",
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("")
    (folder / "link.txt").symlink_to(tmp_path / "up.txt")
    (folder / "x.py").write_text(
        "import torch, pkg.deep.m\n'data.json', '.env', '../up.txt', 'link.txt'"
    )
    assert sorted(load_reproducer(folder / "x.py", Invocation()).files) == [
        "data.json",
        "pkg/__init__.py",
        "pkg/deep/m.py",
        "x.py",
    ]


def test_a_script_that_declares_its_encoding_keeps_its_bytes(tmp_path):
    source = "# coding: shift_jis\nprint('\u65e5\u672c')\n".encode("shift_jis")
    (tmp_path / "x.py").write_bytes(source)
    assert load_reproducer(tmp_path / "x.py", Invocation()).files == {"x.py": source}


@pytest.mark.parametrize(
    ("text", "copied"),
    [
        ("keys = {'config': 1, 'settings': 2}", []),
        ("import config.local", ["config/local.py"]),
        ("from config import *", ["config/local.py", "config/other.py"]),
        ("import importlib\nimportlib.import_module('settings')", ["settings.py"]),
        ("import os\nos.system('python settings.py --fast')", ["settings.py"]),
        ("open('alias.txt')", []),
        ("import torch\ntorch.save(1, 'small.pt')", []),
        ("import torch\ntorch.save(torch.load('small.pt'), 'small.pt')", ["small.pt"]),
        ("path = 'large.pt'", []),
    ],
)
def test_only_what_a_script_uses_is_copied(tmp_path, text, copied):
    (tmp_path / "config").mkdir()
    for name in ("settings.py", "config/local.py", "config/other.py", "config/.key.py", "small.pt"):
        (tmp_path / name).write_text("")
    (tmp_path / "alias.txt").symlink_to(tmp_path / "config/.key.py")
    with (tmp_path / "large.pt").open("wb") as file:
        file.truncate(70_000_000)
    (tmp_path / "x.py").write_text(text)
    assert sorted(load_reproducer(tmp_path / "x.py", Invocation()).files) == [*copied, "x.py"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("torch.py", "in place of torch"),
        ("report.md", "only imports"),
        ("a.ipynb", "not a notebook"),
    ],
)
def test_files_that_would_not_run_as_meant_are_refused(tmp_path, name, words):
    (tmp_path / name).write_text("import torch")
    with pytest.raises(UsageError, match=words):
        load_script_or_issue(tmp_path / name, Invocation())
