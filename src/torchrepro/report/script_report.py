"""The page about one diagnosis of a user's script."""

from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.report import setups
from torchrepro.report.page import CommandLine, Shown, page


def markdown(found: Diagnosis, command: CommandLine, plot: str | None = None) -> str:
    assert found.record
    shown = Shown(found.request, found.record, found.samples, plot)
    return page("script.md.j2", shown, command, found=found, where=setups.where(found.record))
