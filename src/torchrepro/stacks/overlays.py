"""Files that stand in front of a stack's own, laid out afresh for each probe."""

import shutil
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence.records import CommitInfo
from torchrepro.files import digest
from torchrepro.processes import run_helper
from torchrepro.text import one_line

Sites = list[tuple[Path, Path]]  # the stack's site folders, as (host, in-probe) paths
PARENTS = ("", "src/", "lib/", "python/")


@dataclass(frozen=True)
class ChangedFiles:
    """With links to the rest of their packages, so that the store stays untouched."""

    files: dict[str, str]

    def __call__(self, folder: Path, sites: Sites) -> None:
        for path, text in self.files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(text.encode(errors="surrogateescape"))
        for parent in {parent for path in self.files for parent in Path(path).parents[:-1]}:
            host, inside = next(site for site in sites if (site[0] / parent.parts[0]).exists())
            for entry in (host / parent).glob("*"):
                link = folder / parent / entry.name
                if not link.is_symlink() and not link.exists():
                    link.symlink_to(inside / parent / entry.name)


@dataclass(frozen=True)
class CommittedPackage:
    """A pure-Python package as one commit of a git checkout has it."""

    checkout: Path
    package: str
    commit: str

    @property
    def candidates(self) -> list[str]:
        return [parent + self.package + end for parent in PARENTS for end in ("", ".py")]

    def __call__(self, folder: Path, sites: Sites) -> None:
        listed = git(self.checkout, "ls-tree", "--name-only", self.commit, "--", *self.candidates)
        # For a package named as one of PARENTS, git lists what is within it.
        found = [each for each in self.candidates if each in listed.splitlines()]
        found = found or [self.package] * listed.startswith(f"{self.package}/")
        if not found:
            raise UnavailableError(
                f"Commit {self.commit[:10]} has no package {self.package} at its top or in "
                f"{', '.join(PARENTS[1:])}. Give the name that is imported, and its parent folder."
            )
        source = found[0]
        archive, unpacked = folder.parent / "source.tar", folder.parent / "source"
        git(self.checkout, "archive", f"--output={archive}", self.commit, "--", source)
        try:
            with tarfile.open(archive) as tar:
                tar.extractall(unpacked, filter="data")
        except tarfile.TarError as error:
            raise UnavailableError(
                f"Commit {self.commit[:10]} cannot be unpacked: {error}."
            ) from None
        shutil.move(unpacked / source, folder)


@dataclass(frozen=True)
class Overlay:
    title: str
    digest: str
    lay_out: ChangedFiles | CommittedPackage  # called with an empty folder
    commit: CommitInfo | None = None


def overlay_of(title: str, files: Mapping[str, str]) -> Overlay:
    return Overlay(title, digest(files), ChangedFiles(dict(files)))


def git(checkout: Path, *arguments: str) -> str:
    if not shutil.which("git"):
        raise UnavailableError("--source needs the git command. Install it.")
    done = run_helper(["git", "-C", checkout, *arguments])
    if done.returncode:
        said = one_line(done.stderr).rstrip(".")
        raise UsageError(f"git could not read {checkout}: {said}. Check path and commit.")
    return done.stdout
