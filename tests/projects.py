"""Small projects in git checkouts."""

import subprocess
import textwrap


def checkout(folder, tracked, untracked=None):
    for name, text in {**tracked, **(untracked or {})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text), encoding="utf-8")
    subprocess.run(["git", "init", "-q", folder], check=True)
    subprocess.run(["git", "-C", folder, "add", "-f", "--", *tracked], check=True)
    return folder
