"""The user's index, proxy and CA settings: uv's first, then pip's."""

import ast
import os
import re
import sys
import threading
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from torchrepro.credentials import without_credentials
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.processes import run_helper
from torchrepro.text import one_line

_PYPI = "https://pypi.org/simple"
_TRUE = ("1", "true", "yes", "on", "y", "t")
# Any of these, set for `pip install`, would also cut short what `pip config list` prints.
_WHOLE_LISTING = dict.fromkeys(("PIP_QUIET", "PIP_USER", "PIP_GLOBAL", "PIP_SITE"), "0")
_asking_pip = threading.Lock()  # the steps of an install all want its one answer


def pip_setting(name: str) -> str | None:
    """What pip would use for an option: its variable first, then its configuration files."""
    if value := os.environ.get("PIP_" + name.upper().replace("-", "_")):
        return value
    with _asking_pip:
        listed = _pip_configuration(
            *map(os.environ.get, ("PIP_CONFIG_FILE", "HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"))
        )
    return listed.get(f"install.{name}", listed.get(f"global.{name}"))


def pip_flag(name: str) -> bool:
    return (pip_setting(name) or "").lower() in _TRUE


@cache
def _pip_configuration(*_locations: str | None) -> dict[str, str]:
    """pip is slow to start, so it is asked again only if its files may be elsewhere."""
    command = [sys.executable, "-P", "-m", "pip", "config", "list"]
    done = run_helper(command, env=os.environ | _WHOLE_LISTING)
    if "No module named pip" in done.stderr:
        raise UnavailableError("The `pip` Python package is missing. Install it.")
    if done.returncode:
        said = one_line(without_credentials(done.stdout + done.stderr))
        raise UsageError(f"pip's configuration cannot be read; correct it: {said}")
    entries = re.findall(r"""^([\w.-]+)=(['"].*['"])$""", done.stdout, re.MULTILINE)
    return {key: ast.literal_eval(value).strip() for key, value in entries}


def _uv_files() -> list[Path]:
    """The user's and the system's, as uv finds them. It has no command that lists settings."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [Path(chosen)]
    if os.environ.get("UV_NO_CONFIG", "").lower() in _TRUE:
        return []
    user = [os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config")]
    system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    found = []
    for folders in (user, system):
        files = [Path(folder, "uv/uv.toml") for folder in folders if folder]
        found += [file for file in files if os.access(file, os.R_OK)][:1]
    return found


def _uv_tables() -> list[dict[str, Any]]:
    """Strongest first: `uv pip` puts the [pip] table of any file before the rest."""
    files = []
    for path in _uv_files():
        try:
            with path.open("rb") as file:
                files.append(tomllib.load(file))
        except (OSError, ValueError) as error:
            raise UsageError(f"uv's {path} cannot be read; correct it: {error}") from None
    return [table for file in files if isinstance(table := file.get("pip"), dict)] + files


def _uv_setting(name: str) -> str | None:
    return next((str(table[name]) for table in _uv_tables() if table.get(name)), None)


def _uv_index() -> str | None:
    if given := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        return re.sub(r"^[\w.-]+=", "", given)  # uv takes NAME=URL too
    for table in _uv_tables():
        entries = table.get("index")
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict) and entry.get("default") and entry.get("url"):
                return str(entry["url"])
    return _uv_setting("index-url")


def index_url() -> str:
    return (_uv_index() or pip_setting("index-url") or _PYPI).rstrip("/")


def may_ask_the_index_for(filename: str) -> bool:
    """Not if the user has turned the index off, or has the file in a folder of `find-links`."""
    switches = [os.environ.get("UV_OFFLINE"), *map(_uv_setting, ("offline", "no-index"))]
    if pip_flag("no-index") or any((each or "").lower() in _TRUE for each in switches):
        return False
    listed = (table.get("find-links") for table in _uv_tables())
    folders = [str(each) for links in listed if isinstance(links, list) for each in links]
    folders += network_environment().get("UV_FIND_LINKS", "").split(",")
    return not any(
        Path(each.removeprefix("file://"), filename).exists() for each in folders if each
    )


def ca_bundle() -> str | None:
    names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    bundle = next(filter(None, map(os.environ.get, names)), None) or pip_setting("cert")
    return bundle and _absolute(bundle)


def proxies() -> dict[str, str]:
    """By scheme, where a file names one. Every client reads the usual variables by itself."""
    named = {
        scheme: _uv_setting(f"{scheme}-proxy") or pip_setting("proxy")
        for scheme in ("http", "https")
    }
    return {scheme: proxy for scheme, proxy in named.items() if proxy}


def for_requests() -> dict[str, Any]:
    """The certificates and the proxy, as keywords of that library's calls."""
    return {"verify": ca_bundle() or True, "proxies": proxies()}


def network_environment() -> dict[str, str]:
    """Our environment, with pip's settings added under the names that uv and rattler read."""
    links = [_absolute(link) for link in _pip_list("find-links")]
    extra = " ".join(_pip_list("extra-index-url"))
    translated = {
        # uv reads its own files, and a variable of ours would overrule them.
        "UV_DEFAULT_INDEX": None if _uv_index() or index_url() == _PYPI else index_url(),
        "UV_EXTRA_INDEX_URL": extra,
        # pip looks in every index, where uv would stop at the first that knows the name.
        "UV_INDEX_STRATEGY": extra and (_uv_setting("index-strategy") or "unsafe-first-match"),
        "UV_INSECURE_HOST": " ".join(_pip_list("trusted-host")),
        "UV_FIND_LINKS": ",".join(link for link in links if "://" in link or Path(link).exists()),
        **{f"{scheme.upper()}_PROXY": proxy for scheme, proxy in proxies().items()},
        "SSL_CERT_FILE": ca_bundle(),
        # A full line loses name lookups. glibc would ask again after 5 of the same 10 seconds.
        "RES_OPTIONS": "timeout:2 attempts:5",
    }
    env = {name: value for name, value in translated.items() if value} | dict(os.environ)
    return env | {
        name: _absolute(env[name]) for name in ("UV_CONFIG_FILE", "SSL_CERT_FILE") if env.get(name)
    }


def _pip_list(name: str) -> list[str]:
    return (pip_setting(name) or "").split()


def _absolute(location: str) -> str:
    """uv runs in a folder of ours, where the user's relative paths would name nothing."""
    if "://" in location:
        return location
    return str(Path(os.path.expanduser(location)).absolute())  # noqa: PTH111 (never raises)
