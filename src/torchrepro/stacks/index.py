"""Downloads, and the files that a package index lists."""

import datetime
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from torchrepro.credentials import without_credentials
from torchrepro.errors import UnavailableError
from torchrepro.quiet import ignoring_warnings
from torchrepro.stacks.network import for_requests, index_url

if TYPE_CHECKING:
    import pypi_simple
    import requests


@dataclass(frozen=True)
class IndexFile:
    filename: str
    url: str
    uploaded: datetime.date | None
    yanked: bool
    sha256: str | None = None
    size: int | None = None


@contextmanager
def fetch(
    url: str, headers: dict[str, str] | None = None, session: "requests.Session | None" = None
) -> Iterator["requests.Response"]:
    """A streamed GET. Any network failure, in the body too, becomes an UnavailableError."""
    import requests

    try:
        with (session.get if session else requests.get)(
            url,
            headers=headers,
            stream=True,
            timeout=(5, 60),
            **for_requests(),
        ) as response:
            response.raise_for_status()
            yield response
    except requests.RequestException as error:
        answer = error.response
        cause = type(error).__name__ if answer is None else f"HTTP {answer.status_code}"
        raise UnavailableError(
            f"{without_credentials(url)} could not be downloaded ({cause}). "
            "Check the name, your network and your proxy settings."
        ) from None


def with_password(url: str, indexes: Sequence[str]) -> str:
    """That of whichever index shares its server."""
    parts, servers = urlsplit(url), (urlsplit(each).netloc for each in indexes)
    own = next((each for each in servers if each.rpartition("@")[2] == parts.netloc), parts.netloc)
    return parts._replace(netloc=own).geturl()


def size_at(url: str, indexes: Sequence[str]) -> int:
    """By a request for no content."""
    import requests

    parts = urlsplit(url)
    if parts.scheme == "file":
        return Path(unquote(parts.path)).stat().st_size
    with suppress(requests.RequestException, ValueError):
        answer = requests.head(
            with_password(url, indexes),
            allow_redirects=True,
            timeout=(5, 60),
            **for_requests(),
        )
        return int(answer.headers.get("Content-Length", 0)) if answer.ok else 0
    return 0


def list_files(package: str, index: str | None = None) -> list[IndexFile]:
    """From the index at that URL, or else the user's. One that serves HTML gives no dates."""
    import pypi_simple

    url = f"{(index or index_url()).rstrip('/')}/{canonicalize_name(package)}/"
    with fetch(url, {"Accept": pypi_simple.ACCEPT_JSON_PREFERRED}) as response:
        try:
            # They are of minor versions and odd markup.
            with ignoring_warnings("pypi_simple|bs4|html|torchrepro"):
                files = _files_in(response, package)
        except (ValueError, TypeError, KeyError, pypi_simple.UnsupportedRepoVersionError) as error:
            raise UnavailableError(
                f"{without_credentials(url)} is not a package index's page "
                f"({type(error).__name__}). Check the index's URL; most end in /simple."
            ) from None
    return [
        IndexFile(
            file.filename,
            file.url,
            file.upload_time.date() if file.upload_time else None,
            file.is_yanked,
            file.digests.get("sha256"),
            file.size,
        )
        for file in files
    ]


def _files_in(
    response: "requests.Response", package: str
) -> list["pypi_simple.DistributionPackage"]:
    from pypi_simple import ProjectPage

    if "json" in response.headers.get("Content-Type", ""):
        # Mirrors leave out fields that the standard requires and that we can do without.
        listed = [{"hashes": {}} | file for file in response.json()["files"]]
        page = {"name": package, "meta": {"api-version": "1.0"}, "files": listed}
        return ProjectPage.from_json_data(page, response.url).packages
    files = ProjectPage.from_response(response, package).packages
    for file in files:  # as pip does: folder listings shorten a link's text
        file.filename = unquote(urlsplit(file.url).path.rpartition("/")[2])
    return files
