"""Each session passes on what follows `--`."""

import hashlib
import sys
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent / "src"))  # nothing is installed yet
from torchrepro.nox import add_lab_sessions

nox.needs_version = ">=2025.2.9"
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["lint", "tests"]

ROOT = Path(__file__).parent
_USE_DEPENDENCIES = ("api", "cli", "evidence", "issues", "labs", "probing", "reproducers", "stacks")
_ON_A_CLUSTER = "tests/test_cluster.py::test_a_probe_runs_on_the_worker_that_replaces_its_own"


def install(session: nox.Session, *groups: str) -> None:
    """pip takes seconds to rebuild an unchanged project, so that is skipped."""
    stamp = Path(getattr(session.virtualenv, "location", ""), "installed-from")
    if stamp.exists() and stamp.read_text() == build_digest():
        return
    project = nox.project.load_toml(ROOT / "pyproject.toml")
    session.install("-e", ".", *nox.project.dependency_groups(project, *groups))
    if session.bin_paths:  # not under --no-venv; and run_install is skipped under --no-install
        write = "import pathlib, sys; pathlib.Path(sys.argv[1]).write_text(sys.argv[2])"
        session.run_install("python", "-c", write, stamp, build_digest(), log=False)


def build_digest() -> str:
    """Of all that an editable install depends on, with the libraries that it compiles."""
    native = sorted(path for path in ROOT.glob("src/torchrepro/*/native/**/*") if path.is_file())
    files = [ROOT / "pyproject.toml", ROOT / "src/torchrepro/native.py", *native]
    return hashlib.sha256(b"".join(bytes(path) + path.read_bytes() for path in files)).hexdigest()


add_lab_sessions(install=install)


@nox.session
def bisect(session: nox.Session) -> None:
    """Find when a bug appeared and was fixed: nox -s bisect -- script.py --bad 1.1"""
    install(session)
    with session.chdir(session.invoked_from):
        session.run("torchrepro", "bisect", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests, on real wheels and the real engine."""
    install(session, "test")
    # Tests start the command a thousand times, and each would compile it anew.
    session.run("pytest", *session.posargs, env={"PYTHONDONTWRITEBYTECODE": None})


@nox.session
def unit(session: nox.Session) -> None:
    """Run the tests that need no stack, no engine and no network."""
    install(session, "test")
    session.run("pytest", "tests/unit", *session.posargs)


@nox.session
def oldest(session: nox.Session) -> None:
    """Run the tests of our use of each dependency, with the oldest release that we allow."""
    project = nox.project.load_toml(ROOT / "pyproject.toml")["project"]
    allowed = [*project["dependencies"], *project["optional-dependencies"]["cluster"]]
    pins = [each.partition(",")[0].replace(">=", "==") for each in allowed]
    session.install("-e", ".", *pins, "hypothesis", "nox", "pyelftools", "pytest-xdist")
    units = [f"tests/unit/{each}" for each in _USE_DEPENDENCIES]
    chosen = session.posargs or [*units, "tests/test_dependencies.py", _ON_A_CLUSTER]
    # Old releases warn of each other and of Python.
    session.run("pytest", "-n3", "-W", "default", *chosen, env={"PYTHONDONTWRITEBYTECODE": None})


@nox.session
def bench(session: nox.Session) -> None:
    """Measure speed and memory against their targets; name parts to run fewer."""
    install(session)
    session.run("python", "scripts/bench/bench.py", *session.posargs)


@nox.session
def opinfo(session: nox.Session) -> None:
    """Check virtual GPUs' values on torch's own samples: nox -s opinfo -- 2.8.0"""
    install(session)
    session.run("python", "scripts/opinfo.py", *session.posargs)


@nox.session
def corpus(session: nox.Session) -> None:
    """Score torchrepro on the public reports in corpus/: nox -s corpus -- second"""
    install(session)
    session.run("python", "scripts/corpus.py", *session.posargs)


@nox.session
def ranking(session: nox.Session) -> None:
    """Score the suspects on the labelled cases in corpus/commits: nox -s ranking"""
    install(session)
    session.run("python", "scripts/ranking.py", *session.posargs)


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual and the reports into build/mkdocs, or with `-- sphinx` into build/sphinx."""
    session.install(
        *nox.project.dependency_groups(nox.project.load_toml(ROOT / "pyproject.toml"), "docs")
    )
    session.run("python", "scripts/sites.py", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on all code, and strict mypy and import-linter on the source."""
    install(session, "lint")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")
