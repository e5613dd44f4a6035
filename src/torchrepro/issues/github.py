"""Reading one issue through GitHub's REST API. Nothing here writes to GitHub."""

import json
import math
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urljoin, urlsplit

from pydantic import TypeAdapter, ValidationError

from torchrepro import __version__
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.issues.limits import MOST_COMMENTS
from torchrepro.issues.origin import IssueText
from torchrepro.issues.threads import JSON_LIMIT, Post, thread_of
from torchrepro.progress import Progress
from torchrepro.stacks.network import for_requests
from torchrepro.text import one_line

if TYPE_CHECKING:
    import requests

_PUBLIC_HOST, _PUBLIC_API = "github.com", "https://api.github.com"
_ISSUE = re.compile(
    r"(?:https?:/+)?(?:www\.)?(?P<host>[^/@\s]+)/(?P<owner>\w[\w-]*)/(?P<repository>\.?[\w-][\w.-]*)"
    r"/(?:issues|pull)/(?P<number>\d{1,12})/?(?:\?[^#]*)?"
    r"(?:#issuecomment-(?P<comment>\d{1,20})|#.*)?",
    re.ASCII | re.IGNORECASE,
)
_SECONDS_TO_ANSWER = 30
_LONGEST_WAIT = 65  # seconds; for a longer one the user is told when to come back
_WAIT_WHEN_UNSTATED = 60  # what GitHub asks for after a secondary limit
_TRIES = 3
_MOST_REDIRECTS = 5
_ON_A_PAGE = 100
_Wanted = TypeVar("_Wanted")


@dataclass(frozen=True)
class _Answer:
    status: int
    headers: "requests.structures.CaseInsensitiveDict[str]"
    content: object  # its JSON

    @property
    def message(self) -> str:
        said = self.content.get("message") if isinstance(self.content, dict) else None
        return one_line(str(said or f"status {self.status}"), 200)


@dataclass(frozen=True)
class GitHub:
    progress: Progress

    def issue(self, url: str) -> IssueText:
        """With its comments. A link to a comment makes that the report, and the rest its thread."""
        if not (found := _ISSUE.fullmatch(url.strip())):
            raise UsageError(
                f"{one_line(url, 150)} is not an issue's URL. Write it like "
                "https://github.com/OWNER/REPOSITORY/issues/123, or save the report as a .md file."
            )
        host, owner, repository, number, comment = found.groups()
        api, token = _api_for(host.lower())
        page = f"https://{host}/{owner}/{repository}/issues/{number}"
        name, issues = f"{owner}-{repository}-{number}", f"{api}/repos/{owner}/{repository}/issues"
        if not comment:
            issue = self._get(f"{issues}/{number}", Post, token, page)
            return thread_of(name, page, issue, *self._comments(issue, f"{issues}/{number}", token))
        page = f"{page}#issuecomment-{comment}"
        report, others, unread = self._get(f"{issues}/comments/{comment}", Post, token, page), [], 0
        if report.issue_url:
            issue = self._get(f"{issues}/{number}", Post, token, page)
            comments, unread = self._comments(issue, f"{issues}/{number}", token)
            others = [issue, *comments]
        return thread_of(f"{name}-{comment}", page, report, others, unread)

    def _comments(self, issue: Post, address: str, token: str) -> tuple[list[Post], int]:
        """With the number of those that were not fetched."""
        count, found = issue.comments if isinstance(issue.comments, int) else 0, list[Post]()
        for number in range(1, math.ceil(min(count, MOST_COMMENTS) / _ON_A_PAGE) + 1):
            route = f"{address}/comments?per_page={_ON_A_PAGE}&page={number}"
            found += self._get(route, list[Post], token, "the issue's comments")
        return found, max(count - MOST_COMMENTS, 0)

    def _get(self, address: str, kind: type[_Wanted], token: str, page: str) -> _Wanted:
        for attempt in range(1, _TRIES + 1):
            answer = _following_redirects(address, token)
            wait = _wait_after(answer, attempt)
            if wait is None or wait > _LONGEST_WAIT or attempt == _TRIES:
                break
            self.progress.note(f"GitHub answered {answer.status}; trying again in {wait:.0f} s.")
            time.sleep(wait)
        if answer.status == 200:
            with suppress(ValidationError):
                return TypeAdapter(kind).validate_python(answer.content)
        raise _refusal(answer, page, wait, has_token=bool(token))


def _api_for(host: str) -> tuple[str, str]:
    """The API and the token. Both variables are those that GitHub Actions sets."""
    own_host = urlsplit(os.environ.get("GITHUB_SERVER_URL", "")).netloc.lower() or _PUBLIC_HOST
    if host == own_host:
        usual = _PUBLIC_API if host == _PUBLIC_HOST else f"https://{host}/api/v3"
        token = (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN") or "").strip()
        if not re.fullmatch(r"[!-~]*", token):
            raise UsageError("GH_TOKEN or GITHUB_TOKEN holds more than a token. Set it again.")
        return (os.environ.get("GITHUB_API_URL") or usual).rstrip("/"), token
    if host == _PUBLIC_HOST:
        return _PUBLIC_API, ""  # the token belongs to another server
    raise UsageError(
        f"{host} is not GitHub. Save the report as a .md file, or for GitHub Enterprise set "
        "GITHUB_SERVER_URL."
    )


def _following_redirects(address: str, token: str) -> _Answer:
    """A transferred issue or a renamed repository redirects, always within the API."""
    for _ in range(_MOST_REDIRECTS):
        answer = _ask(address, token)
        if answer.status not in (301, 302, 307, 308):
            return answer
        moved = urljoin(address, answer.headers.get("location", ""))
        if urlsplit(moved)[:2] != urlsplit(address)[:2]:
            break
        address = moved
    raise UnavailableError(
        "GitHub's API redirected in a circle, or to another server. Check GITHUB_API_URL."
    )


def _ask(address: str, token: str) -> _Answer:
    import requests

    # No version of the API is named: each ends one day, and all have the few fields that we read.
    headers = {
        "Accept": "application/vnd.github+json",
        "User-Agent": f"torchrepro/{__version__}",
    }

    def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
        """As `auth`, since a header of ours would be replaced by an entry in ~/.netrc."""
        request.headers.update({"Authorization": f"Bearer {token}"} if token else {})
        return request

    data = bytearray()
    try:
        with requests.get(
            address,
            headers=headers,
            auth=authorize,
            timeout=_SECONDS_TO_ANSWER,
            allow_redirects=False,
            stream=True,
            **for_requests(),
        ) as response:
            for chunk in response.iter_content(65_536):
                data += chunk
                if len(data) > JSON_LIMIT:
                    raise UsageError("GitHub's answer is larger than any issue. Check the URL.")
    except requests.RequestException as error:
        raise UnavailableError(
            f"GitHub's API at {urlsplit(address).hostname} cannot be reached "
            f"({type(error).__name__}). Check your network, or save the report as a .md file."
        ) from None
    content = None
    with suppress(ValueError, RecursionError):
        content = json.loads(data)
    return _Answer(response.status_code, response.headers, content)


def _wait_after(answer: _Answer, attempt: int) -> float | None:
    """In seconds, by GitHub's rules for its limits. None when asking again would not help."""
    if answer.status in (500, 502, 503, 504):
        return attempt
    if answer.status not in (403, 429):
        return None
    after, reset = (answer.headers.get(name, "") for name in ("retry-after", "x-ratelimit-reset"))
    if after.isdecimal():
        return float(after[:9])
    if answer.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(float(reset[:11]) - time.time(), 0) + 1
    is_a_limit = answer.status == 429 or "rate limit" in answer.message.lower()
    return _WAIT_WHEN_UNSTATED * attempt if is_a_limit else None


def _refusal(answer: _Answer, page: str, wait: float | None, *, has_token: bool) -> Exception:
    if answer.status == 401:
        return UsageError(
            f"GitHub refused the token ({answer.message}). Renew GH_TOKEN or GITHUB_TOKEN, or "
            "unset it for a public issue."
        )
    if answer.status == 404:
        step = "that the token may read it" if has_token else "set GITHUB_TOKEN if it is private"
        return UsageError(f"GitHub has no issue {page}. Check the URL, and {step}.")
    if answer.status == 410:
        return UsageError(
            f"{page} was deleted, or its repository has no issues ({answer.message}). Check it."
        )
    if answer.status in (403, 429) and wait is not None:
        step = "" if has_token else ", or set GITHUB_TOKEN for a higher limit"
        return UnavailableError(
            f"GitHub's rate limit was reached. Try again in {max(wait / 60, 1):.0f} min{step}."
        )
    if answer.status == 403:
        return UsageError(
            f"GitHub does not allow reading {page} ({answer.message}). Use a token that may read "
            "the repository's issues."
        )
    return UnavailableError(
        f"GitHub's API gave no issue for {page} ({answer.message}). Try again later, and check "
        "GITHUB_API_URL if you have set it."
    )
