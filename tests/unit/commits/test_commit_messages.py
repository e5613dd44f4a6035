import datetime

import pytest

from torchrepro.commits.commit import Commit


def commit(subject, body=""):
    return Commit("a" * 40, "b" * 40, datetime.date(2020, 1, 1), subject, body)


RESOLVED = "Pull Request resolved: https://github.com/pytorch/pytorch/pull/"


@pytest.mark.parametrize(
    ("subject", "body", "title", "pull_request", "picked_from"),
    [
        ("Fix sum (#12)", "", "Fix sum", 12, None),
        ("Fix sum", f"Summary: words\n{RESOLVED}12", "Fix sum", 12, None),
        ("Fix sum", "See #7", "Fix sum", None, None),
        ("[v1.7.1] Fix sum (#12) (#30)", "", "[v1.7.1] Fix sum", 30, 12),
        ("Fix sum (#7) (#12)", f"{RESOLVED}12", "Fix sum", 12, None),
        ('Revert "Fix sum (#12)"', "", 'Revert "Fix sum (#12)"', None, None),
        ("Merge pull request #12 from somebody/sum", "\nFix sum\n", "Fix sum", 12, None),
        (
            "Thanks @some-body: fix @torch.no_grad (#12)",
            "",
            "Thanks ...: fix @torch.no_grad",
            12,
            None,
        ),
    ],
)
def test_a_title_has_no_number_and_names_nobody(subject, body, title, pull_request, picked_from):
    found = commit(subject, body)
    assert (found.title, found.pull_request, found.picked_from) == (
        title,
        pull_request,
        picked_from,
    )


@pytest.mark.parametrize(
    ("body", "cites"),
    [
        ("Fixes #2110", True),
        ("Fixes https://github.com/pytorch/pytorch/issues/2110.", True),
        ("Closes gh-2110", True),
        ("Fixes pytorch/pytorch#2110", True),
        ("Fixes #21108", False),
        ("Like numpy/numpy#2110", False),
        ("Like https://github.com/pytorch/vision/issues/2110", False),
    ],
)
def test_only_that_very_issue_is_cited(body, cites):
    assert commit("Fix sum", body).cites(2110) is cites
