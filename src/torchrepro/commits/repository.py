"""Reading a git repository. Only plumbing is used, so that no setting of the user's has a say."""

import datetime
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchrepro.commits.commit import Commit
from torchrepro.errors import UnavailableError
from torchrepro.processes import run_helper
from torchrepro.text import one_line

_NO_BLOB = "0" * 40
# A partial clone would fetch what it lacks, one blob at a time, and write it to the checkout.
_READ_ONLY = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0"}
# Under `git bisect run` or a hook, these name another repository.
_OF_THE_CALLER = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
# What heads a hunk: a line of C++ that is not indented, or an op's entry in torch's YAML files.
_HEADINGS = "diff.default.xfuncname=^([A-Za-z_].*|- (func|name): .*)$"


@dataclass(frozen=True)
class Change:
    """Of one file, by one commit."""

    path: str
    blobs: tuple[str, ...]  # before and after, where the file exists


def run_git(folder: Path, *arguments: str, given: str = "", **variables: str) -> str:
    if not shutil.which("git"):
        raise UnavailableError("Reading a history needs the git command. Install it.")
    env = {name: text for name, text in os.environ.items() if name not in _OF_THE_CALLER}
    done = run_helper(
        ["git", "-C", folder, *arguments], env=env | {"LC_ALL": "C"} | variables, given=given
    )
    if done.returncode:
        raise UnavailableError(f"git said: {one_line(done.stderr).rstrip('.')}.")
    return done.stdout


class Repository:
    """The user's own. Nothing is ever written to it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def git(self, *arguments: str, given: Iterable[str] = ()) -> str:
        lines = "".join(f"{each}\n" for each in given)
        return run_git(self.folder, *arguments, given=lines, **_READ_ONLY)

    def find(self, names: Sequence[str]) -> str:
        """The commit of the first that it has, of hashes and full names of tags."""
        if found := self._first_present(names):
            return found
        raise UnavailableError(
            f"The history has no {names[-1].removeprefix('refs/tags/')}. Run `git fetch --tags` "
            "in it, or give --history another."
        )

    def commits(self, *revisions: str, paths: Collection[str] = ()) -> list[Commit]:
        """Newest first."""
        form = "--format=%x00%H %P%n%cs%n%s%n%b"
        listed = self.git(
            "rev-list", "--no-commit-header", "--encoding=UTF-8", form, *revisions, "--", *paths
        )
        found = []
        for text in listed.split("\0")[1:]:
            hashes, day, subject, body = text.split("\n", 3)
            sha, parent, *_ = [*hashes.split(), ""]
            found.append(Commit(sha, parent, datetime.date.fromisoformat(day), subject, body))
        return found

    def changes(self, commits: Iterable[Commit], paths: Collection[str]) -> dict[str, list[Change]]:
        """By hash, for the commits that touch those paths. It needs no blob."""
        found, sha = defaultdict(list), ""
        for line in self._diff_tree(commits, paths, "--raw").split("\n"):
            if line.startswith(":"):
                fields, _, path = line.partition("\t")
                blobs = () if "160000" in fields[:14] else fields.split()[2:4]  # a submodule
                found[sha].append(Change(path, tuple(b for b in blobs if b != _NO_BLOB)))
            else:
                sha = line[:40]
        return found

    def patches(self, commits: Sequence[Commit], paths: Collection[str]) -> dict[str, str]:
        """By hash, with no context. A commit whose blobs cannot be had is left out."""
        changes = self.changes(commits, paths)
        blobs = {sha: {b for each in found for b in each.blobs} for sha, found in changes.items()}
        present = self.with_blobs({blob for each in blobs.values() for blob in each})
        whole = [each for each in commits if each.hash in blobs and blobs[each.hash] <= present]
        if 2 * len(whole) < len(blobs):
            raise UnavailableError(
                "The history lacks the files of most commits, as a partial clone does, and is "
                "never written to. Give --history a whole checkout, or its URL."
            )
        text = self._diff_tree(whole, paths, "-p", "-U0", "--encoding=UTF-8", "--format=%x00%H")
        return {each[:40]: each for each in text.split("\0")[1:]}

    def files_at(
        self, commits: Iterable[str], paths: Collection[str]
    ) -> Callable[[str], dict[str, str]]:
        """Gives the texts that one of those commits has of those paths. All are fetched at once."""
        trees = {sha: self._blobs_at(sha, paths) for sha in commits}
        self.with_blobs({blob for tree in trees.values() for blob in tree.values()})
        return lambda sha: {path: self.git("cat-file", "blob", b) for path, b in trees[sha].items()}

    def with_blobs(self, blobs: set[str]) -> set[str]:
        """Those of them that can be read."""
        if not blobs:
            return set()
        quiet = ("--objects", "--no-object-names", "--missing=allow-any", "--ignore-missing")
        return {*self.git("rev-list", *quiet, "--stdin", given=blobs).split()}

    def _first_present(self, names: Sequence[str]) -> str | None:
        for name in names:
            look = ("rev-list", "--no-walk", "--missing=allow-any", "--ignore-missing", name, "--")
            if found := self.git(*look).strip():
                return found
        return None

    def _blobs_at(self, commit: str, paths: Collection[str]) -> dict[str, str]:
        entries = self.git("ls-tree", "--full-tree", "-z", commit, "--", *paths).split("\0")[:-1]
        return {each.partition("\t")[2]: each.split()[2] for each in entries}

    def _diff_tree(self, commits: Iterable[Commit], paths: Collection[str], *how: str) -> str:
        pairs = [f"{each.hash} {each.parent}".strip() for each in commits]
        settings = ("-c", _HEADINGS, "-c", "core.quotePath=false")
        options = ("--stdin", "-r", "--root", "--no-renames", *how)
        return (
            self.git(*settings, "diff-tree", *options, "--", *paths, given=pairs) if pairs else ""
        )
