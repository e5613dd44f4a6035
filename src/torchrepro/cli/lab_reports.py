"""`torchrepro report`."""

from collections.abc import Sequence
from pathlib import Path

from torchrepro.cli.printing import pasted
from torchrepro.cli.terminal import TerminalProgress
from torchrepro.errors import UsageError
from torchrepro.evidence.storage import SUFFIX, Evidence
from torchrepro.labs.lab import Lab, find_lab
from torchrepro.progress import Progress
from torchrepro.report import index
from torchrepro.report.markdown import for_pasting
from torchrepro.text import count_of

_USUAL_FOLDER = Path("reports")


def write_reports(
    names: Sequence[str],
    out: Path,
    evidence: Path | None,
    merge: Sequence[Path],
    *,
    check: bool,
    paste: bool,
) -> int:
    """Returns the exit code."""
    progress = TerminalProgress()
    folder = evidence or (out if merge or any(out.glob(f"*{SUFFIX}")) else _USUAL_FOLDER)
    if out.is_file():
        raise UsageError(f"{out} is a file. Give --out a folder.")
    if (check or paste) and merge:
        raise UsageError("--check and --paste write nothing. Run --merge by itself first.")
    for source in merge:
        _merge_evidence(source, folder, progress)
    if paste and len(names) == 1 and names[0].endswith(".md"):
        print(pasted(Path(names[0])), end="")
        return 0
    labs = _labs_to_report(names, folder)
    if paste and len(labs) != 1:
        raise UsageError("--paste prints one report. Name its lab or its file.")
    if paste:
        print(for_pasting(index.load_report(labs[0], folder, progress).markdown()), end="")
    elif not check:
        print(*index.write_reports(labs, folder, progress, out), sep="\n")
    elif stale := index.stale_reports(labs, folder, progress, out):
        for path in stale:
            print(f"{path} is not what its evidence gives. Run `torchrepro report`.")
        return 1
    return 0


def _labs_to_report(names: Sequence[str], folder: Path) -> list[Lab]:
    labs = [_with_evidence(name, folder) for name in names] or index.labs_with_evidence(folder)
    if not labs:
        raise UsageError(
            f"{folder} holds no lab's evidence. Run a lab, or name a folder in --evidence."
        )
    return labs


def _merge_evidence(source: Path, folder: Path, progress: Progress) -> None:
    files = sorted(source.rglob(f"*{SUFFIX}")) if source.is_dir() else [source]
    if not files or not all(file.is_file() and file.name.endswith(SUFFIX) for file in files):
        raise UsageError(f"{source} holds no evidence. Give a LAB{SUFFIX} file or its folder.")
    for file in files:
        evidence = Evidence(folder / file.name, progress)
        added = evidence.add(Evidence(file, progress).records())
        evidence.compact()
        progress.note(f"Added {count_of(added, 'record')} to {evidence.path}.")


def _with_evidence(name: str, folder: Path) -> Lab:
    lab = find_lab(name)
    if lab is None:
        raise UsageError("A script's report is written by `run` or `bisect`. Repeat that command.")
    if not (folder / f"{lab.name}{SUFFIX}").exists():
        raise UsageError(f"{folder} has no evidence of {lab.name}. Run `torchrepro run {name}`.")
    return lab
