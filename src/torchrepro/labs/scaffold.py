"""Making a lab from a script."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.evidence.secrets import secret_arguments
from torchrepro.labs.lab import SHIPPED, load_lab
from torchrepro.labs.manifest import FILENAME, NAME_PATTERN
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.settings.settings import Settings

_MANIFEST = """\
title = {title}
# affects = "What a program must do to meet the bug."
# cause = "What you believe goes wrong."
# advice = "What a user should do."

script = {script}
args = {args}
torch = {torch}
with = {extras}
{settings}
# Words from the error, as regular expressions. Nothing else counts as the bug.
match = {match}
# For a bug that raises nothing, leave that empty and name a release that works.
# good = "1.4.0"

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
    parent: Path, name: str, script: Reproducer, settings: Settings, test: str = ""
) -> Path:
    assert settings.stack
    folder = parent / name
    if not re.fullmatch(NAME_PATTERN, name):
        raise UsageError(f"{name!r} cannot name a lab. Use lower-case letters, digits and hyphens.")
    if folder.exists() or name in SHIPPED:
        raise UsageError(f"A lab called {name} exists already. Choose another name.")
    if secrets := secret_arguments(script.args):
        raise UsageError(
            f"A lab stores its arguments, and {min(secrets.values())} is a secret. Let the script "
            "read it from a variable, and give that with --env."
        )
    values = {
        "title": name,
        "script": f"{script.name}::{test}" if test else script.name,
        "args": script.args,
        "torch": settings.stack.title,
        "extras": settings.packages,
        "match": [*map(script.without_secrets, settings.match or ())],
    }
    as_toml = {key: _toml(value) for key, value in values.items()}
    as_toml["settings"] = "\n".join(_optional_lines(script, settings))
    try:
        script.copy_to(folder)
        (folder / FILENAME).write_text(_MANIFEST.format(**as_toml), encoding="utf-8")
        load_lab(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return folder


def _optional_lines(script: Reproducer, settings: Settings) -> Iterator[str]:
    yield "# gpus = 2" if settings.gpus is None else f"gpus = {settings.gpus}"
    needs_a_list = settings.include or "/" in script.name
    models = [f"{m.name}@{m.revision}".removesuffix("@main") for m in settings.models]
    optional = {
        "good": settings.good,
        "looks_for": settings.symptom,
        "hangs_after": settings.hangs_after,
        "ignore_values": settings.ignore_values,
        "include": needs_a_list and [file for file in script.files if file != script.name],
        "python": settings.python,
        "models": models,
    }
    yield from (f"{key} = {_toml(value)}" for key, value in optional.items() if value)
    if settings.nproc_per_node is not None:
        yield f"nproc_per_node = {settings.nproc_per_node}"
    for name, value in script.env.items():
        yield (
            f"# Run it with --env {name}."
            if value in script.secrets
            else f"env.{name} = {_toml(value)}"
        )


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
