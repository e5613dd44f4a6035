"""A pure-Python package from the user's git checkout, read from commits and never from the tree."""

import datetime
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

from torchrepro.errors import UnavailableError, UsageError
from torchrepro.processes import run_helper
from torchrepro.stacks.stack import Overlay
from torchrepro.text import one_line

_PARENTS = ("", "src/", "lib/", "python/")


@dataclass(frozen=True)
class Commit:
    sha: str
    date: datetime.date
    subject: str

    @property
    def short(self) -> str:
        return self.sha[:10]


@dataclass(frozen=True)
class Checkout:
    package: str
    path: Path
    revision: str | None  # None leaves the commit open, for a bisect

    def commit(self, revision: str) -> Commit:
        return self._log("-1", "--end-of-options", f"{revision}^{{commit}}")[0]

    def history(self, first: str | None, last: str | None) -> list[Commit]:
        """First-parent commits, oldest first, both ends included."""
        commits = self._log("--first-parent", "--reverse", self.commit(last or "HEAD").sha)
        start = self.commit(first) if first else commits[0]
        if start not in commits:
            raise UsageError(
                f"{first} is not a first-parent ancestor of {last or 'HEAD'}. Use one."
            )
        return commits[commits.index(start) :]

    def overlay(self, commit: Commit | None = None) -> Overlay:
        chosen = commit or self.commit(self.revision or "HEAD")
        return Overlay(
            f"{self.package} at {chosen.short}",
            f"{self.package}@{chosen.sha}",
            lambda folder, sites: self._unpack(chosen, folder),
        )

    def _unpack(self, commit: Commit, folder: Path) -> None:
        names = [parent + self.package + end for parent in _PARENTS for end in ("", ".py")]
        present = self._git("ls-tree", "--name-only", commit.sha, "--", *names).splitlines()
        if not present:
            raise UnavailableError(
                f"Commit {commit.short} has no package {self.package} at its top or in "
                f"{', '.join(_PARENTS[1:])}. Give the name that is imported, and its parent folder."
            )
        source = min(present, key=names.index)
        archive, unpacked = folder.parent / "source.tar", folder.parent / "source"
        self._git("archive", f"--output={archive}", commit.sha, "--", source)
        try:
            with tarfile.open(archive) as tar:
                tar.extractall(unpacked, filter="data")
        except tarfile.TarError as error:
            raise UnavailableError(f"Commit {commit.short} cannot be unpacked: {error}.") from None
        shutil.move(unpacked / source, folder)

    def _log(self, *arguments: str) -> list[Commit]:
        lines = self._git("log", "--no-show-signature", "--format=%H %cs %s", *arguments, "--")
        fields = (f"{line} ".split(" ", 2) for line in lines.rstrip("\n").split("\n"))
        return [
            Commit(sha, datetime.date.fromisoformat(day), text.strip()) for sha, day, text in fields
        ]

    def _git(self, *arguments: str) -> str:
        if not shutil.which("git"):
            raise UnavailableError("--source needs the git command. Install it.")
        done = run_helper(["git", "-C", self.path, *arguments])
        if done.returncode:
            said = one_line(done.stderr).rstrip(".")
            raise UsageError(f"git could not read {self.path}: {said}. Check path and commit.")
        return done.stdout


def parse_source(text: str) -> Checkout:
    name, _, place = text.partition("=")
    path, revision = place, None
    if "@" in place and not Path(place).expanduser().is_dir():
        path, _, revision = place.rpartition("@")
    if not name.isidentifier() or not path:
        raise UsageError(f"--source {text} is not NAME=PATH. Write it like apex=../apex@HEAD~3.")
    if name == "torch":
        raise UsageError("torch needs a build, so --source cannot supply it. Use --wheel.")
    return Checkout(name, Path(path).expanduser().resolve(), revision)
