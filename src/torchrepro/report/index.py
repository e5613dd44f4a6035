"""The index of all lab reports, and writing reports to a folder."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.evidence.storage import SUFFIX, Evidence
from torchrepro.files import write_atomically
from torchrepro.labs.lab import Lab, lab_folders, load_lab
from torchrepro.progress import Progress
from torchrepro.report.lab_report import LabReport
from torchrepro.report.markdown import render
from torchrepro.report.picture import Lane, releases_svg
from torchrepro.report.setups import places_used

_INDEX_MARK = "`torchrepro report` writes these pages"
_PAGE_MARK = "\n## Repeat it\n"
_PICTURE_MARK = 'role="img" font-family="Helvetica, Arial, sans-serif" font-size="13"'


def labs_with_evidence(folder: Path, loaded: Sequence[Lab] = ()) -> list[Lab]:
    labs = {lab.name: lab for lab in loaded}
    for name, path in lab_folders().items():
        if name not in labs and (folder / f"{name}{SUFFIX}").exists():
            with suppress(UsageError):  # one broken manifest must not stop the other reports
                labs[name] = load_lab(path)
    return [labs[name] for name in sorted(labs)]


def refuse_to_overwrite(labs: Sequence[Lab], folder: Path) -> None:
    """These pages link to each other, so none can take another name."""
    for lab in labs:
        page, *pictures = (folder / f"{lab.name}{each}" for each in (".md", ".svg", "-cost.svg"))
        foreign = [each for each in pictures if not _has(each, _PICTURE_MARK)]
        is_a_scripts = f"torchrepro run {lab.name}." in (_contents(page) or "")
        foreign += [page] if is_a_scripts or not _has(page, _PAGE_MARK) else []
        if foreign:
            raise UsageError(
                f"{foreign[-1]} is not a file that torchrepro wrote for this lab. Move it, or "
                "choose another folder with --out."
            )


def _has(path: Path, mark: str) -> bool:
    """True also when there is no such file."""
    return mark in (_contents(path) or mark)


def write_reports(
    labs: Sequence[Lab], folder: Path, progress: Progress, out: Path | None = None
) -> list[Path]:
    """From the evidence in the `folder`; into `out`, or else beside that evidence."""
    refuse_to_overwrite(labs, out or folder)
    files = _all_files(labs, folder, progress, out or folder)
    for path, text in files.items():
        if _contents(path) != text:
            write_atomically(path, text)
    return list(files)


def stale_reports(
    labs: Sequence[Lab], folder: Path, progress: Progress, out: Path | None = None
) -> list[Path]:
    files = _all_files(labs, folder, progress, out or folder)
    return [path for path, text in files.items() if _contents(path) != text]


def load_report(lab: Lab, folder: Path, progress: Progress) -> LabReport:
    return LabReport(lab, Evidence(folder / f"{lab.name}{SUFFIX}", progress).records())


def _contents(path: Path) -> str | None:
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else None


def _all_files(labs: Sequence[Lab], folder: Path, progress: Progress, out: Path) -> dict[Path, str]:
    indexed = labs_with_evidence(folder, labs)
    reports = {lab.name: load_report(lab, folder, progress) for lab in indexed}
    files: dict[str, str] = {}
    for lab in labs:
        files |= _report_files(reports[lab.name])
    if (
        _has(out / "README.md", _INDEX_MARK)
        and not (out / "index.md").exists()
        and _has(out / "timeline.svg", _PICTURE_MARK)
    ):
        files |= _index_files(list(reports.values()))
    return {out / name: text for name, text in files.items()}


def _report_files(report: LabReport) -> dict[str, str]:
    files = {f"{report.lab.name}.md": report.markdown()}
    if picture := report.picture():
        files[f"{report.lab.name}.svg"] = picture
    if plot := report.plot():
        files[f"{report.lab.name}-cost.svg"] = plot
    return files


def _index_files(reports: list[LabReport]) -> dict[str, str]:
    lanes = [lane for report in reports for lane in _lanes(report)]
    on_releases = [t for report in reports for t in report.timelines if not t.timeline.package]
    places = places_used(record for each in on_releases for record in each.records)
    files = {
        "README.md": render("index.md.j2", reports=reports, picture=bool(lanes), places=places)
    }
    if lanes:
        files["timeline.svg"] = releases_svg("Each bug on each torch release", lanes)
    return files


def _lanes(report: LabReport) -> list[Lane]:
    """The main timeline. If the bug never shows in that, also those in which it does."""
    lanes, name, main = report.lanes(), report.lab.name, report.main_timeline
    if main is None:
        return []
    others = (
        []
        if main.history.stretches
        else [x for x in lanes[1:] if "reproduced" in x.states.values()]
    )
    return [
        Lane(f"{name}: {report.lab.title.replace('`', '')}", lanes[0].states),
        *(Lane(f"{name}, related: {each.title}", each.states) for each in others),
    ]
