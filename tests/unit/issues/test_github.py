"""The GitHub client, against a server on loopback that answers as GitHub's documentation says."""

import datetime
import time

import pytest
from conftest import Notes
from github_server import ISSUE_URL, serving

from torchrepro.errors import UnavailableError, UsageError
from torchrepro.issues.github import GitHub
from torchrepro.issues.origin import Comment

ROUTE = "/repos/owner/project/issues/7"
ISSUE = {"title": "It fails", "body": "one\r\ntwo", "created_at": "2022-07-04T10:00:00Z"}


@pytest.fixture(scope="module")
def running():
    with serving() as server:
        yield server


@pytest.fixture
def github(running, monkeypatch):
    for name in ("GH_TOKEN", "GITHUB_TOKEN", "GITHUB_SERVER_URL"):
        monkeypatch.delenv(name, raising=False)
    for name, value in running.environment.items():
        monkeypatch.setenv(name, value)
    running.answers, running.asked, running.waits = [], [], []
    monkeypatch.setattr(time, "sleep", running.waits.append)
    return running


def fetch(url=ISSUE_URL):
    return GitHub(Notes()).issue(url)


@pytest.mark.parametrize(
    "url",
    [
        ISSUE_URL,
        f"{ISSUE_URL}/?x=1#issue-5",
        "github.com/owner/project/pull/7",
        "https:/www.github.com/owner/project/issues/7",
    ],
)
def test_an_issue_is_its_title_and_description(github, url):
    github.answers = [(200, {}, ISSUE)]
    text = fetch(url)
    assert (text.name, text.body, text.source) == (
        "owner-project-7",
        "# It fails\n\none\ntwo",
        ISSUE_URL,
    )
    assert text.date == datetime.date(2022, 7, 4)
    ((path, headers),) = github.asked
    assert (path, headers["Accept"], headers["Authorization"]) == (
        ROUTE,
        "application/vnd.github+json",
        None,
    )
    assert headers["User-Agent"].startswith("torchrepro/")
    assert "X-GitHub-Api-Version" not in headers  # a named version is refused once it has ended


def test_every_page_of_comments_is_read(github):
    def by(login, body, kind="User"):
        return {"user": {"login": login, "type": kind}, "body": body}

    first = [by("other", "me too")] * 99 + [by("stale[bot]", "Closing.", "Bot")]
    issue = ISSUE | by("author", "one") | {"comments": 101}
    github.answers = [(200, {}, issue), (200, {}, first), (200, {}, [by("author", "On 1.4.0.")])]
    comments = fetch().comments
    assert (len(comments), comments[-1]) == (100, Comment("On 1.4.0.", True, 101))
    assert github.asked[2][0] == f"{ROUTE}/comments?per_page=100&page=2"


def test_a_linked_comment_has_the_rest_of_its_thread(github):
    comment = {"body": "shorter", "issue_url": "elsewhere"}
    github.answers = [(200, {}, comment), (200, {}, ISSUE | {"comments": 1}), (200, {}, [comment])]
    text = fetch(f"{ISSUE_URL}#issuecomment-99")
    assert (text.body, [each.text for each in text.comments]) == (
        "shorter",
        ["# It fails\n\none\ntwo"],
    )


def test_a_link_to_a_comment_gives_that_comment(github):
    github.answers = [(200, {}, {"body": "shorter"})]
    assert fetch(f"{ISSUE_URL}#issuecomment-99").body == "shorter"
    assert github.asked[0][0] == "/repos/owner/project/issues/comments/99"


def test_an_empty_description_is_null(github):
    github.answers = [(200, {}, ISSUE | {"body": None})]
    assert fetch().body == "# It fails\n\n"


def test_the_token_follows_a_transfer_and_never_leaves_the_api(github, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "secret\n")
    github.answers = [
        (301, {"Location": f"{github.address}/repositories/1/issues/8"}, {}),
        (200, {}, ISSUE),
    ]
    fetch()
    assert [(path, headers["Authorization"]) for path, headers in github.asked] == [
        (ROUTE, "Bearer secret"),
        ("/repositories/1/issues/8", "Bearer secret"),
    ]
    with serving() as other:
        github.answers = [(302, {"Location": f"{other.address}/x"}, {})]
        with pytest.raises(UnavailableError, match="another server"):
            fetch()
        with pytest.raises(UsageError, match="is not GitHub"):
            fetch(f"{other.address}/owner/project/issues/7")
        assert other.asked == []


@pytest.mark.parametrize(
    ("status", "headers", "message", "wait"),
    [
        (403, {"Retry-After": "7"}, "You have exceeded a secondary rate limit", 7),
        (403, {}, "You have exceeded a secondary rate limit", 60),
        (429, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1"}, "", 1),
        (502, {}, "", 1),
    ],
)
def test_a_short_wait_is_waited_out(github, status, headers, message, wait):
    github.answers = [(status, headers, {"message": message}), (200, {}, ISSUE)]
    assert fetch().name == "owner-project-7"
    assert github.waits == [wait]


def test_a_spent_limit_says_when_to_come_back(github):
    reset = str(int(time.time()) + 1200)
    github.answers = [(403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset}, {})]
    with pytest.raises(UnavailableError, match="in 20 min, or set GITHUB_TOKEN"):
        fetch()
    assert (len(github.asked), github.waits) == (1, [])


@pytest.mark.parametrize(
    ("status", "body", "error", "words"),
    [
        (401, {"message": "Bad credentials"}, UsageError, "refused the token"),
        (403, {"message": "Resource not accessible"}, UsageError, "does not allow"),
        (404, {"message": "Not Found"}, UsageError, "set GITHUB_TOKEN if it is private"),
        (410, {"message": "This issue was deleted"}, UsageError, "was deleted"),
        (503, b"<html>", UnavailableError, "status 503"),
        (200, b"<html>Sign in to this network", UnavailableError, "gave no issue"),
        (200, b" " * 10_100_000, UsageError, "larger than any issue"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_each_refusal_names_its_cause(github, status, body, error, words):
    github.answers = [(status, {}, body)] * 3
    with pytest.raises(error, match=words):
        fetch()


def test_a_server_that_hangs_up_is_unavailable(github):
    with pytest.raises(UnavailableError, match="cannot be reached"):
        fetch()


@pytest.mark.parametrize(
    "url", ["https://github.com/owner/project", "https://github.com/owner/../issues/7"]
)
def test_other_urls_are_refused_unasked(github, url):
    with pytest.raises(UsageError, match="not an issue's URL"):
        fetch(url)
    assert github.asked == []


def test_pips_proxy_is_used_for_github_too(monkeypatch):
    with serving() as proxy:
        proxy.answers.append((200, {}, {"body": "through the proxy"}))
        monkeypatch.setenv("GITHUB_API_URL", "http://github.invalid")
        monkeypatch.setenv("PIP_PROXY", proxy.address)
        assert GitHub(Notes()).issue(ISSUE_URL).body == "through the proxy"
