"""Evidence gets published, so it names neither this machine's folders nor its user."""

import getpass
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from torchrepro.credentials import without_credentials

# Each takes a path that it does not cut whole, so that no part of it is searched a second time.
_PATH = r"""(?<![\w.])/(?:[^\s"':/]++/)*?(?:(?P<cut>{})|(?![^\s"':/]++/))"""
_PACKAGES = re.compile(_PATH.format("(?:site|dist)-packages/"))
_STANDARD_LIBRARY = re.compile(_PATH.format(r"lib/(?=python3\.\d+/)"))


def scrubbed(text: str, own_paths: Mapping[str, str] = {}) -> str:
    """Without this machine's paths or its user's name, and so the same under both runners."""
    for path, replacement in own_paths.items():
        text = text.replace(path, replacement)
    text = without_credentials(text)  # a local probe is told of the proxy
    if len(home := str(Path.home())) > 1:
        text = re.sub(rf"(?<![\w.]){re.escape(home)}\b", "/~", text)
    if "-packages/" in text:
        text = _PACKAGES.sub(lambda found: "site-packages/" if found["cut"] else found[0], text)
    if "lib/python3" in text:
        text = _STANDARD_LIBRARY.sub(lambda found: "" if found["cut"] else found[0], text)
    text = text.replace("/~", "~")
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
