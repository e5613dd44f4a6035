"""Committed reports, and foreign text staying text."""

import shutil
import xml.dom.minidom

import pytest
from conftest import ROOT, Notes
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from torchrepro.labs.findings import cause_is_confirmed, other_card_runs
from torchrepro.labs.lab import SHIPPED, load_lab
from torchrepro.report import markdown
from torchrepro.report.index import load_report
from torchrepro.report.picture import Lane, timeline_svg
from torchrepro.text import printable

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = "``` <script>x</script> | `a` \\| [b](c) \x1b[31m *d* ![e](f) # &amp;"
nasty = st.lists(
    st.sampled_from([*"`|\\<>*_[]()#~\n\r\x1b -1.&!", "a", "<b>", "```", "\ufffe", "10. ", "__a__"])
).map("".join)


def test_the_committed_reports_are_what_their_evidence_gives(cli):
    done = cli("report", "--check", "--out", ROOT / "reports")
    assert (done.returncode, done.stdout) == (0, "")


def test_check_notices_an_edited_report(cli):
    reports = shutil.copytree(ROOT / "reports", cli.folder / "reports")
    with (reports / "dp-o2.md").open("a") as page:
        page.write("edited")
    assert cli("report", "--check").returncode == 1
    assert cli("report").returncode == 0
    assert cli("report", "--check").returncode == 0


def test_evidence_from_elsewhere_is_merged_once(cli):
    source = ROOT / "reports/dp-o2.evidence.jsonl"
    cli("report", "--merge", source)
    assert (cli.folder / "reports/dp-o2.md").read_text() == (ROOT / "reports/dp-o2.md").read_text()
    assert "Added 0 records" in cli("report", "--merge", source).stderr


def test_the_form_for_pasting_needs_no_other_file(cli):
    pasted = cli("report", "lstm-o1", "--paste", "--out", ROOT / "reports").stdout
    assert "We reproduced the bug on torch 1.4.0" in pasted
    assert "](" not in pasted.replace("](https://", "")


def test_a_users_own_readme_is_not_replaced_by_the_index(cli):
    cli.write("README.md", "mine")
    cli("report", "--out=.", "--merge", ROOT / "reports/dp-o2.evidence.jsonl")
    assert (cli.folder / "README.md").read_text() == "mine"


@pytest.mark.parametrize("name", SHIPPED)
def test_no_committed_prediction_fails(name):
    report = load_report(load_lab(ROOT / "labs" / name), ROOT / "reports", Notes())
    assert [each.experiment.id for each in report.findings if each.status == "failed"] == []
    assert report.timelines


def test_a_card_run_is_not_credited_to_experiments_about_other_releases():
    lab = load_lab(ROOT / "labs/gru-flatten")
    report = load_report(lab, ROOT / "reports", Notes())
    others = other_card_runs(lab, report.records, report.findings)
    # `first-on-pypi` runs the very same script as `reported`, and must not be among them.
    assert {each.experiment.id for each in others} == {"reported", "drop-the-call", "fix-on-a-card"}


@pytest.mark.parametrize("role", ["removes-cause", "adds-cause"])
def test_a_cause_needs_both_directions(role):
    findings = load_report(load_lab(ROOT / "labs/dp-o2"), ROOT / "reports", Notes()).findings
    assert cause_is_confirmed(findings)
    assert not cause_is_confirmed([each for each in findings if each.experiment.role != role])


def kinds(text):
    tokens = RENDERER.parse(text)
    return [each.type for token in tokens for each in token.children or [token]]


@given(nasty)
def test_text_never_becomes_markup(text):
    cells = [markdown.plain(text), markdown.code(text), markdown.prose(text), "end"]
    found = kinds(markdown.table("abcd", [cells]))
    assert set(found) <= {"text", "code_inline", "inline"} | {k for k in found if k.startswith("t")}
    assert RENDERER.render(markdown.table("abcd", [cells])).count("<td>end</td>") == 1
    assert set(kinds(markdown.plain(text))) <= {"paragraph_open", "text", "paragraph_close"}
    assert kinds(markdown.block(text)) == ["fence"]
    assert "\x1b" not in printable(text)


@given(nasty)
def test_a_picture_stays_well_formed(text):
    svg = timeline_svg(text, [text], [Lane(text, {text: "reproduced"})])
    assert not xml.dom.minidom.parseString(svg).getElementsByTagName("b")


def test_a_scripts_words_stay_text_in_its_report_and_the_terminal(cli):
    cli.write("script.py", f"print({HOSTILE!r})\nraise ValueError({HOSTILE!r})")
    done = cli("run", "script.py", "--torch=1.4", "--runner=local")
    html = RENDERER.render((cli.folder / "reports/runs/script.md").read_text())
    assert "\x1b" not in done.stdout + html
    assert "&lt;script&gt;" in html
    assert not any(tag in html for tag in ("<script", "<a ", "<img", "<em"))
