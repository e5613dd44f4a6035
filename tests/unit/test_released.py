"""What the releases' docs show keeps working, and what they wrote keeps opening.

The code at 9f8b24f wrote the lab `stored`, and that at 63b2c68 the other fixtures.
"""

import ast
import json
import shutil

import pytest
import typer.main
from conftest import ROOT, Notes

from torchrepro import api
from torchrepro.cli.app import app
from torchrepro.evidence.storage import Evidence
from torchrepro.labs.lab import load_lab
from torchrepro.report.index import load_report

RELEASED = ROOT / "tests/fixtures/released"
SURFACE = json.loads((RELEASED / "surface.json").read_text())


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


@pytest.mark.parametrize("name", SURFACE["api"])
def test_every_name_of_the_api_is_there_with_its_fields(name):
    assert name in api.__all__
    assert {*SURFACE["api"][name].split()} <= {
        *getattr(getattr(api, name), "__dataclass_fields__", ())
    }


def report_of(name):
    notes = Notes()
    report = load_report(load_lab(RELEASED / "labs" / name), RELEASED / "reports", notes)
    assert notes.said == []
    return report


def states(report):
    history = report.timelines[0].history
    return [history.state(index) for index in sorted(history.results)]


def test_evidence_of_format_1_gives_every_result():
    report = report_of("stored")
    assert [each.status for each in report.findings] == ["held"] * 4
    assert [each.record.setup.stack.extras for each in report.findings[::2]] == [
        ("six==1.11.0",),
        ("six==1.14.0",),
    ]
    assert (report.confirmed, states(report)) == (True, ["reproduced"] * 3)
    assert "39188b12bad65a86" in [record.setup.key for record in report.records]


def test_evidence_of_format_2_gives_every_result():
    erred, printed = report_of("erred"), report_of("printed")
    assert [each.status for each in [*erred.findings, *printed.findings]] == ["held"] * 5
    assert erred.confirmed
    assert 'prints "torch.uint8" where 1.2.0 prints "torch.bool"' in printed.markdown()
    assert states(printed) == ["reproduced", "absent", "absent", "absent"]


def test_a_record_with_no_witness_is_shown_as_such_and_never_reused(world):
    assert "did not record which of the script's statements ran" in report_of("erred").markdown()
    for kind in ("labs", "reports"):
        shutil.copytree(RELEASED / kind, world.folder / kind)
    world.by_release({})
    found = api.run("labs/erred/repro.py", torch="1.4", match="the bug", out="reports")
    assert (found.reused, len(world.probes)) == (False, 1)


@pytest.mark.parametrize("name", ["stored", "erred", "printed"])
def test_evidence_is_rewritten_as_it_was(tmp_path, name):
    written = RELEASED / f"reports/{name}.evidence.jsonl"
    path = shutil.copy(written, tmp_path / written.name)
    Evidence(path, Notes()).compact()
    assert sorted(path.read_text().splitlines()) == sorted(written.read_text().splitlines())


def test_what_runs_in_a_stack_is_python_3_6():
    folders = ("src/torchrepro/inside", "labs", "examples", "scripts/conformance")
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        assert ast.parse(path.read_text(), feature_version=(3, 6)).body, path
