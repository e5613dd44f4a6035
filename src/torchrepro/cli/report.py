"""`torchrepro report`."""

from collections.abc import Sequence
from pathlib import Path

from torchrepro.cli.terminal import TerminalProgress
from torchrepro.errors import UsageError
from torchrepro.evidence.storage import SUFFIX, Evidence
from torchrepro.labs.lab import Lab, find_lab
from torchrepro.progress import Progress
from torchrepro.report import index
from torchrepro.text import count_of


def report(
    names: Sequence[str], folder: Path, merge: Sequence[Path], *, check: bool, paste: bool
) -> int:
    progress = TerminalProgress()
    if (check or paste) and merge:
        raise UsageError("--check and --paste write nothing. Run --merge by itself first.")
    for source in merge:
        _merge(source, folder, progress)
    labs = [_lab(name, folder) for name in names] or index.labs_with_evidence(folder)
    if not labs:
        raise UsageError(f"{folder} holds no lab's evidence. Run a lab, or name a folder in --out.")
    if paste:
        if len(labs) != 1:
            raise UsageError("--paste prints one report. Name its lab.")
        print(index.load_report(labs[0], folder, progress).markdown(with_picture=False), end="")
        return 0
    if check:
        stale = index.stale_reports(labs, folder, progress)
        for path in stale:
            print(f"{path} is not what its evidence gives. Run `torchrepro report`.")
        return int(bool(stale))
    for path in index.write_reports(labs, folder, progress):
        print(path)
    return 0


def _lab(name: str, folder: Path) -> Lab:
    lab = find_lab(name)
    if lab is None:
        raise UsageError("A script's report is written by `run` or `bisect`. Repeat that command.")
    if not (folder / f"{lab.name}{SUFFIX}").exists():
        raise UsageError(f"{folder} has no evidence of {lab.name}. Run `torchrepro run {name}`.")
    return lab


def _merge(source: Path, folder: Path, progress: Progress) -> None:
    files = sorted(source.rglob(f"*{SUFFIX}")) if source.is_dir() else [source]
    if not files or not all(file.is_file() and file.name.endswith(SUFFIX) for file in files):
        raise UsageError(f"{source} holds no evidence. Give a LAB{SUFFIX} file or its folder.")
    for file in files:
        evidence = Evidence(folder / file.name, progress)
        added = evidence.add(Evidence(file, progress).records())
        evidence.compact()
        progress.note(f"Added {count_of(added, 'record')} to {evidence.path}.")
