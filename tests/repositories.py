"""Small git histories, made for a test."""

import os
import subprocess

from torchrepro.files import file_sizes


class MadeRepository:
    def __init__(self, folder):
        self.folder, self._commits = folder, 0
        folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        self.git("config", "uploadpack.allowFilter", "true")

    def git(self, *args):
        who = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        day = f"{1_600_000_000 + 86_400 * self._commits} +0000"
        env = os.environ | {"GIT_COMMITTER_DATE": day, "GIT_AUTHOR_DATE": day}
        return subprocess.check_output(
            ["git", *who, *args], cwd=self.folder, text=True, env=env
        ).strip()

    def commit(self, message, files=(), tag=None):
        for path, text in dict(files).items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(text)
        self._commits += 1
        self.git("add", ".")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        if tag:
            self.git("tag", "-a", tag, "-m", tag)
        return self.git("rev-parse", "HEAD")

    def branch(self, name, start):
        self.git("checkout", "-q", "-B", name, start)

    @property
    def url(self):
        return self.folder.as_uri()


def state_of(folder):
    """Changes if anything is written there."""
    return {
        path: (size, (folder / path).stat().st_mtime_ns)
        for path, size in file_sizes(folder).items()
    }
