"""The manual and the reports, built by the real site generators with no warning."""

import subprocess
import sys

import pytest
from bs4 import BeautifulSoup
from conftest import ROOT
from markdown_it import MarkdownIt

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("reports/*.md")])
AS_GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def shape(html):
    """What a reader gets: the rows of the tables, the items of the lists, and any raw markup."""
    rows = [len(table.find_all("tr")) for table in html.find_all("table")]
    items = len(html.find_all("li"))
    for verbatim in html.find_all(["pre", "code"]):
        verbatim.decompose()
    raw = [
        line
        for line in html.get_text().split("\n")
        if line.startswith("|") or "**" in line or "\\" in line
    ]
    return rows, items, raw


@pytest.mark.parametrize(("builder", "content"), [("mkdocs", "article"), ("sphinx", "div.body")])
def test_each_page_has_the_tables_and_lists_that_it_has_on_github(tmp_path, builder, content):
    command = [sys.executable, ROOT / "scripts/sites.py", builder, "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "WARNING" in done.stderr) == (0, False), done.stderr
    report = next(
        tmp_path.glob("**/lstm-o1*/index.html"), tmp_path / "reports/lstm-o1.html"
    ).read_text()
    assert '<span class="kn">import</span>' in report
    assert "content.code.copy" in report or "copybutton.js" in report
    for page in PAGES:
        name = page.relative_to(ROOT).with_suffix("")
        if builder == "sphinx":
            built = tmp_path / f"{name}.html"
        else:
            built = tmp_path / (name.parent if name.name == "README" else name) / "index.html"
        rows, items, _ = shape(BeautifulSoup(AS_GITHUB.render(page.read_text()), "html.parser"))
        html = BeautifulSoup(built.read_text(), "html.parser").select_one(content)
        assert shape(html) == (rows, items, []), page
