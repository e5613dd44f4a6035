"""Making a lab from a script."""

import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.labs.lab import SHIPPED, load_lab
from torchrepro.labs.manifest import FILENAME, NAME_PATTERN
from torchrepro.probing.scripts import Script

_MANIFEST = """\
title = {title}
# cause = "What you believe goes wrong."
# advice = "What a user should do."

script = {script}
args = {args}
torch = {torch}
with = {extras}
gpus = {gpus}
# Words from the error, as regular expressions. Nothing else counts as the bug.
match = {match}

# One change to the script, with its outcome predicted. A cause is confirmed by one experiment
# that removes it and one that adds it to a passing set-up.
# [[experiment]]
# id = "smaller"
# role = "removes-cause"
# change = "A batch of 4"
# edits = {{ "BATCH = 4096" = "BATCH = 4" }}
# expect = "absent"
"""


def create_lab(
    parent: Path,
    name: str,
    script: Script,
    *,
    torch: str,
    gpus: int,
    match: Sequence[str],
    extras: Sequence[str],
) -> Path:
    folder = parent / name
    if not re.fullmatch(NAME_PATTERN, name):
        raise UsageError(f"{name!r} cannot name a lab. Use lower-case letters, digits and hyphens.")
    if folder.exists() or name in SHIPPED:
        raise UsageError(f"A lab called {name} exists already. Choose another name.")
    values = {
        "title": name,
        "script": script.name,
        "args": script.args,
        "torch": torch,
        "extras": extras,
        "gpus": gpus,
        "match": match,
    }
    as_toml = {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}
    try:
        script.copy_to(folder)
        (folder / FILENAME).write_text(_MANIFEST.format(**as_toml), encoding="utf-8")
        load_lab(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return folder
