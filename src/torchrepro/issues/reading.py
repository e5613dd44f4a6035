"""Reading a bug report from a file or from GitHub."""

from pathlib import Path

from torchrepro.issues.github import GitHub
from torchrepro.issues.issue import Issue, is_url
from torchrepro.issues.origin import text_of_file
from torchrepro.issues.understanding import understand
from torchrepro.progress import Progress


def read_issue(target: Path | str, progress: Progress) -> Issue:
    if is_url(target):
        return understand(GitHub(progress).issue(str(target)))
    return understand(text_of_file(Path(target)))
