"""Evidence gets published, so it names neither this machine's folders nor its user."""

import getpass
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_PASSWORD = re.compile(r"(?<=://)[^/@\s:]*:[^/@\s]*@")  # a local probe is told of the proxy
_PACKAGES = re.compile(r"""(?<![\w.])/(?:[^\s"':/]+/)*?(?:site|dist)-packages/""")
_STANDARD_LIBRARY = re.compile(r"""(?<![\w.])/(?:[^\s"':/]+/)*?lib/(?=python3\.\d+/)""")

_SECRET_NAME = re.compile(
    r"TOKEN(?!S|IZER)|KEY|SECRET|PASS(WORD|WD|PHRASE|\b)|CREDENTIAL|AUTH|HOOK\b|COOKIE|DSN", re.I
)
_SECRET_VALUE = re.compile(
    r"://[^/]*(@|/.)|^[\da-f]{8}(-[\da-f]{4}){3}-"
    r"|(?<![^\W_])(?=[^\W_]*\d)(?=[^\W_]*[a-zA-Z])[^\W_]{16,}(?!.*/)"
)
# Many a KEY is a dictionary's, and its word means something in the script's errors.
_PLAIN_KEY = re.compile(r"(?!.*(API|ACCESS|SECRET|PRIVATE))\w*KEY\w*=[a-z_.]+")
_SHORTEST_SECRET = 6


def is_secret(name: str, value: str) -> bool:
    """By a variable's name, or because its value is an address or looks like a key."""
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))


def without_secrets(text: str, variables: Mapping[str, str]) -> str:
    """With the name of each secret variable in place of its value, or of a key within that."""
    for name, value in variables.items():
        is_plain = len(value) < _SHORTEST_SECRET or _PLAIN_KEY.fullmatch(f"{name}={value}")
        if is_secret(name, value) and not is_plain:
            keys = re.findall(r"(?<=[=/:])(?=[\w-]*\d)[\w-]{8,}", value)
            for part in (value, *keys):
                text = text.replace(part, f"<{name}>")
    return text


def scrubbed(text: str, own_paths: Mapping[str, str] = {}) -> str:
    """Without this machine's paths or its user's name, and so the same under both runners."""
    for path, replacement in own_paths.items():
        text = text.replace(path, replacement)
    text = _PASSWORD.sub("", text)
    if len(home := str(Path.home())) > 1:
        text = re.sub(rf"(?<![\w.]){re.escape(home)}\b", "/~", text)
    text = _STANDARD_LIBRARY.sub("", _PACKAGES.sub("site-packages/", text)).replace("/~", "~")
    with suppress(OSError, KeyError):
        text = text.replace(f"/{getpass.getuser()}/", "/user/")
    return text


def unredacted(text: str) -> str:
    """With the home folder and the user's name back in place: the words as they were printed.

    Verdicts are drawn from this, so a fresh record and a stored one are judged alike.
    """
    with suppress(OSError, KeyError):
        text = text.replace("/user/", f"/{getpass.getuser()}/")
    return re.sub(r"""(?<![\w.~])~(?=/|['"]|$)""", lambda _: str(Path.home()), text, flags=re.M)


def without_pythons_folder(command: str) -> str:
    return re.sub(r"^\S*/(?=python[\d.]*( |$))", "", command)
