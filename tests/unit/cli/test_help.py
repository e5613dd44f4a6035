"""Each command's help. After changing one on purpose, run with UPDATE_SNAPSHOTS=1."""

import os
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

from torchrepro import __version__
from torchrepro.cli.app import app

SNAPSHOTS = Path(__file__).parent / "help"


@pytest.mark.parametrize("command", ["", *typer.main.get_command(app).commands])
def test_help(command):
    words = [*command.split(), "--help"]
    shown = CliRunner().invoke(app, words, prog_name="torchrepro", terminal_width=100).output
    snapshot = SNAPSHOTS / f"{command or 'torchrepro'}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(shown)
    assert shown == snapshot.read_text()
    assert "Other options" not in shown  # or give the new flag a group


def test_version(cli):
    assert cli("--version").stdout == f"torchrepro {__version__}\n"


@pytest.mark.parametrize(
    ("args", "words"), [(["missing.py"], "no script"), (["x.py", "--gpus=many"], "--gpus")]
)
def test_errors_are_json_too(cli, args, words):
    result = cli.json("run", *args)
    assert (result["schema"], result["exit"], result["exit_code"]) == (1, 2, 2)
    assert words in result["error"]


def test_a_scripts_own_json_flag_is_not_ours(cli):
    assert cli("run", "missing.py", "--", "--json").stdout == ""
