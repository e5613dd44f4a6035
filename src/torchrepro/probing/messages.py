"""What a probe sends while it runs: its output as it comes, and at the end the files it wrote."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import Base64Bytes, ValidationError

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import Data
from torchrepro.reproducers.bundle import is_plain_relative


class _Message(Data):
    text: str = ""
    file: str = ""
    data: Base64Bytes = b""


class Inbox:
    def __init__(self, show: Callable[[str], None], folder: Path | None) -> None:
        self._show, self._folder = show, folder
        self._unfinished = b""

    def receive(self, chunk: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
        for line in lines:
            with suppress(ValidationError):  # Python itself may speak on the same stream
                message = _Message.model_validate_json(line)
                if message.text:
                    self._show(message.text)
                elif self._folder and Path(message.file).parts and is_plain_relative(message.file):
                    _append(self._folder / message.file, message.data)


def _append(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(data)
    except OSError as error:
        raise UnavailableError(
            f"The script's {path.name} could not be saved ({error.strerror}). Free some space, or "
            "run it without --keep."
        ) from None
