"""A report's script, loaded as a stranger's."""

import os

from torchrepro.evidence.records import Missing
from torchrepro.issues.reproducer import reproducer_of
from torchrepro.issues.understanding import read_issue
from torchrepro.progress import Progress
from torchrepro.reproducers.reproducer import Invocation
from torchrepro.reproducers.surroundings import is_withheld


def test_a_report_gets_nothing_of_this_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PRIVATE", "1")
    for name in ("private.txt", "helper.py", "conftest.py", "given.txt"):
        (tmp_path / name).write_text("private-package\n")
    (tmp_path / "report.md").write_text(
        "```python\n# PRIVATE python a.py --data private.txt\n!touch made\nimport helper, os\n"
        f"def test_it():\n    open('private.txt'), open('{tmp_path}/private.txt'), os.environ['PRIVATE']\n```\n"
        "```sh\nexport PRIVATE\npip install -r private.txt -e . ./own git+https://example.org/x einops\ntouch made\n```"
    )
    report = read_issue("report.md", Progress()).candidates[0]
    script = reproducer_of(report, Invocation(cwd=tmp_path, include=[tmp_path / "given.txt"]))
    assert ({*script.files}, script.env, script.mounts) == ({"bug.py", "given.txt"}, {}, ())
    assert report.packages == ("einops",)
    assert "touch" not in script.text
    assert not os.path.exists("made")  # noqa: PTH110
    for kind, name in (("variable", "PRIVATE"), ("file", "private.txt"), ("program", "sh")):
        assert not is_withheld(Missing(kind=kind, name=name), script)
