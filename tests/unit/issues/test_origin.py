"""Reading a report from its file."""

import pytest
from issue_texts import FENCED, TRACEBACK

from torchrepro.errors import UsageError
from torchrepro.issues.origin import SIZE_LIMIT, IssueText
from torchrepro.issues.understanding import read_issue, understand
from torchrepro.progress import Progress


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n")]
)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, encoding, ending):
    text = f"# A bug 🐛\n{FENCED}```\n{TRACEBACK}```\nPyTorch version: 1.4.0\n"
    (tmp_path / "report.md").write_text(text, encoding=encoding, newline=ending)
    found = read_issue(tmp_path / "report.md", Progress())
    assert found == understand(IssueText("report", text, found.source))


def test_a_report_past_the_limit_is_refused(tmp_path):
    (tmp_path / "report.md").write_text(FENCED + "x" * SIZE_LIMIT)
    with pytest.raises(UsageError, match="may have 500 kB"):
        read_issue(tmp_path / "report.md", Progress())
