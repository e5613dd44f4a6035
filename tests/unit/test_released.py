"""Programs and files made for the release at 9f8b24f keep working. Its code wrote the fixtures."""

import ast
import json
import shutil

import pytest
import typer.main
from conftest import ROOT, Notes

from torchrepro.cli.app import app
from torchrepro.evidence.storage import Evidence
from torchrepro.labs.lab import load_lab
from torchrepro.report.index import load_report

RELEASED = ROOT / "tests/fixtures/released"
SURFACE = json.loads((RELEASED / "surface.json").read_text())
EVIDENCE = RELEASED / "reports/stored.evidence.jsonl"


@pytest.mark.parametrize("words", SURFACE["flags"])
def test_every_flag_is_there(words):
    command = typer.main.get_command(app)
    for word in words.split():
        command = command.commands[word]
    assert {*SURFACE["flags"][words].split()} <= {o for each in command.params for o in each.opts}


def test_every_nox_session_is_there():
    functions = ast.parse((ROOT / "noxfile.py").read_text()).body
    sessions = {each.name for each in functions if getattr(each, "decorator_list", None)}
    sessions |= {f"lab-{path.parent.name}" for path in ROOT.glob("labs/*/lab.toml")}
    assert {*SURFACE["sessions"]} <= sessions


def test_its_lab_and_evidence_give_every_result():
    notes = Notes()
    report = load_report(load_lab(RELEASED / "labs/stored"), EVIDENCE.parent, notes)

    assert [each.status for each in report.findings] == ["held"] * 4
    assert [each.record.setup.stack.extras for each in report.findings[::2]] == [
        ("six==1.11.0",),
        ("six==1.14.0",),
    ]
    assert [point.state for point in report.timelines[0].probed] == ["reproduced"] * 3
    assert (report.confirmed, notes.said) == (True, [])
    assert "39188b12bad65a86" in [record.setup.key for record in report.records]


def test_its_evidence_is_rewritten_as_it_was(tmp_path):
    path = shutil.copy(EVIDENCE, tmp_path / EVIDENCE.name)
    Evidence(path, Notes()).compact()
    assert sorted(path.read_text().splitlines()) == sorted(EVIDENCE.read_text().splitlines())


def test_what_runs_in_a_stack_is_python_3_6():
    folders = ("src/torchrepro/inside", "labs", "examples", "scripts/conformance")
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        assert ast.parse(path.read_text(), feature_version=(3, 6)).body, path
