"""The user's package index: its settings, and the releases it lists."""

import configparser
import datetime
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from torchrepro.errors import UnavailableError, UsageError

if TYPE_CHECKING:
    import requests

_PYPI = "https://pypi.org/simple"
_SIMPLE_JSON = "application/vnd.pypi.simple.v1+json"


@dataclass(frozen=True)
class IndexFile:
    filename: str
    url: str
    uploaded: datetime.date | None
    yanked: bool


def pip_setting(name: str) -> str | None:
    """What pip would use for an option: its variable first, then its configuration files."""
    if value := os.environ.get("PIP_" + name.upper().replace("-", "_")):
        return value
    user = Path(os.environ.get("XDG_CONFIG_HOME", Path.home() / ".config"))
    files = [Path("/etc/pip.conf"), Path.home() / ".pip/pip.conf", user / "pip/pip.conf"]
    config = configparser.RawConfigParser()
    try:
        config.read([*files, Path(sys.prefix, "pip.conf"), os.environ.get("PIP_CONFIG_FILE", "")])
    except configparser.Error as error:
        raise UsageError(f"pip's configuration cannot be read; correct it: {error}") from None
    return config.get("install", name, fallback=config.get("global", name, fallback=None))


def index_url() -> str:
    uv_index = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
    return (uv_index or pip_setting("index-url") or _PYPI).rstrip("/")


def ca_bundle() -> str | None:
    names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    return next(filter(None, map(os.environ.get, names)), None) or pip_setting("cert")


def network_environment() -> dict[str, str]:
    """Our environment, with pip's settings added under the names that uv and rattler read."""
    links = (pip_setting("find-links") or "").split()
    translated = {
        "UV_DEFAULT_INDEX": index_url() if index_url() != _PYPI else None,
        "UV_EXTRA_INDEX_URL": pip_setting("extra-index-url"),
        "UV_INSECURE_HOST": pip_setting("trusted-host"),
        "UV_FIND_LINKS": ",".join(link for link in links if "://" in link or Path(link).exists()),
        "HTTPS_PROXY": pip_setting("proxy"),
        "HTTP_PROXY": pip_setting("proxy"),
        "SSL_CERT_FILE": ca_bundle(),
    }
    return {name: value for name, value in translated.items() if value} | dict(os.environ)


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)


@contextmanager
def fetch(url: str, headers: dict[str, str] | None = None) -> Iterator["requests.Response"]:
    """A streamed GET. Any network failure, in the body too, becomes an UnavailableError."""
    import requests

    proxy = pip_setting("proxy")
    try:
        with requests.get(
            url,
            headers=headers,
            stream=True,
            timeout=(5, 60),
            verify=ca_bundle() or True,
            proxies={"http": proxy, "https": proxy} if proxy else None,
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


def list_files(package: str) -> list[IndexFile]:
    from urllib.parse import urljoin

    with fetch(f"{index_url()}/{package}/", {"Accept": _SIMPLE_JSON}) as response:
        if "json" not in response.headers.get("Content-Type", ""):
            raise UnavailableError(
                f"Your package index cannot list {package} as JSON (PEP 691). "
                "Point UV_DEFAULT_INDEX at one that can."
            )
        return [
            IndexFile(
                file["filename"],
                urljoin(response.url, file["url"]),
                datetime.date.fromisoformat(day[:10]) if (day := file.get("upload-time")) else None,
                bool(file.get("yanked")),
            )
            for file in response.json()["files"]
        ]
