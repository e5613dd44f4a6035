"""Reading one issue through GitHub's REST API. Nothing here writes to GitHub."""

import datetime
import json
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin, urlsplit

from torchrepro import __version__
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.issues.origin import SIZE_LIMIT, IssueText
from torchrepro.progress import Progress
from torchrepro.stacks.network import for_requests
from torchrepro.text import one_line, with_plain_newlines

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
_ANSWER_LIMIT = 4 * SIZE_LIMIT


@dataclass(frozen=True)
class _Answer:
    status: int
    headers: "requests.structures.CaseInsensitiveDict[str]"
    fields: dict[str, Any]

    @property
    def message(self) -> str:
        return one_line(str(self.fields.get("message") or f"status {self.status}"), 200)


@dataclass(frozen=True)
class GitHub:
    progress: Progress

    def issue(self, url: str) -> IssueText:
        """The title and the description. A link to a comment gives that comment instead."""
        if not (found := _ISSUE.fullmatch(url.strip())):
            raise UsageError(
                f"{one_line(url, 150)} is not an issue's URL. Write it like "
                "https://github.com/OWNER/REPOSITORY/issues/123, or save the report as a .md file."
            )
        host, owner, repository, number, comment = found.groups()
        api, token = _api_for(host.lower())
        page = f"https://{host}/{owner}/{repository}/issues/{number}"
        name, route = f"{owner}-{repository}-{number}", number
        if comment:
            page, name = f"{page}#issuecomment-{comment}", f"{name}-{comment}"
            route = f"comments/{comment}"
        fields = self._get(f"{api}/repos/{owner}/{repository}/issues/{route}", token, page)
        title, body = (str(fields.get(key) or "") for key in ("title", "body"))
        body = with_plain_newlines(body).replace("\0", "")
        date = None
        with suppress(ValueError):
            date = datetime.date.fromisoformat(str(fields.get("created_at"))[:10])
        return IssueText(name, f"# {one_line(title)}\n\n{body}" if title else body, page, date)

    def _get(self, address: str, token: str, page: str) -> dict[str, Any]:
        for attempt in range(1, _TRIES + 1):
            answer = _following_redirects(address, token)
            wait = _wait_after(answer, attempt)
            if wait is None or wait > _LONGEST_WAIT or attempt == _TRIES:
                break
            self.progress.note(f"GitHub answered {answer.status}; trying again in {wait:.0f} s.")
            time.sleep(wait)
        if answer.status == 200 and "body" in answer.fields:
            return answer.fields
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

    # No version of the API is named: each ends one day, and all have the three fields that we read.
    headers = {
        "Accept": "application/vnd.github+json",
        "User-Agent": f"torchrepro/{__version__}",
    }

    def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
        """As `auth`, since a header of ours would be replaced by an entry in ~/.netrc."""
        request.headers.update({"Authorization": f"Bearer {token}"} if token else {})
        return request

    data = b""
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
                if len(data := data + chunk) > _ANSWER_LIMIT:
                    raise UsageError("GitHub's answer is larger than any issue. Check the URL.")
    except requests.RequestException as error:
        raise UnavailableError(
            f"GitHub's API at {urlsplit(address).hostname} cannot be reached "
            f"({type(error).__name__}). Check your network, or save the report as a .md file."
        ) from None
    fields = None
    with suppress(ValueError, RecursionError):
        fields = json.loads(data)
    return _Answer(response.status_code, response.headers, fields if type(fields) is dict else {})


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
