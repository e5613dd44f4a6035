"""A nox session for each lab. In your noxfile:

    from torchrepro.nox import add_lab_sessions

    add_lab_sessions()

It needs only nox, so a noxfile can load it before anything else is installed.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import nox


def add_lab_sessions(
    folder: Path | str = "labs",
    *,
    out: Path | str = "reports",
    install: Callable[[nox.Session], object] | None = None,
) -> list[str]:
    """Adds `lab-NAME` for each lab in the folder, with the tag `lab`, and returns their names.

    A session runs the torchrepro that the noxfile imported. With `install`, it gets an environment
    of its own instead, into which that function puts torchrepro.
    """
    labs = [manifest.parent for manifest in sorted(Path(folder).glob("*/lab.toml"))]
    return [_add_session(lab, Path(out), install) for lab in labs]


def _add_session(lab: Path, out: Path, install: Callable[[nox.Session], object] | None) -> str:
    def run_the_lab(session: nox.Session) -> None:
        if install:
            install(session)
        has_its_own = any(word.partition("=")[0] == "--out" for word in session.posargs)
        options = [*([] if has_its_own else [f"--out={out}"]), *session.posargs]
        session.run(
            "python" if install else sys.executable, "-m", "torchrepro", "run", lab, *options
        )

    name = f"lab-{lab.name}"
    run_the_lab.__doc__ = f"Run the lab and write {out / lab.name}.md."
    nox.session(name=name, tags=["lab"], venv_backend=None if install else "none")(run_the_lab)
    return name
