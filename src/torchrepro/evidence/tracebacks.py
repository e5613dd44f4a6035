"""Reading tracebacks as text, since DataParallel and multiprocessing pass them on as text."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from torchrepro.evidence.records import Raised

# torch.distributed and multiprocessing put a rank in front; exception groups draw a margin.
_MARGIN = re.compile(r"^(?:\[rank\d+\]: ?| +\| ?)", re.MULTILINE)
_FRAME = re.compile(r'( *)File "([^"]*)", line (\d{1,9})(?:,? in (.*))?')
_WARNING = re.compile(r"\S[^:]*:\d+: \w*Warning: ")
_EXCEPTION = re.compile(r"([A-Za-z_][\w.]*)(?:: ?(.*))?")
# An error that another one quotes, as torch.compile's and TorchScript's do.
# It follows any error of torch.compile, and so says nothing of one that has no message.
COMPILERS_ADVICE = re.compile(r"\s*(Set TORCH|You can suppress|from user code|While executing)")
_QUOTED = re.compile(
    r"^(?:\w+\.)*((?:[A-Z]\w*)?Exception|[A-Z]\w*Error):(?: (?=\S)| ?$)", re.MULTILINE
)
# Triton and C++ compilers give their reason under a first line that says nothing.
_TRITON_REASON = re.compile(r"""^ *\^\n(?:(\w+)\(['"](.+)['"]\)|(\S.*))$""", re.MULTILINE)
_CPP_REASON = re.compile(r"^\S+:\d+:\d+: ((?:fatal )?error: .*)", re.MULTILINE)
_TRACEBACK = "Traceback (most recent call last)"
_FINALISER = re.compile(r"(?m)^Exception ignored .*\nTraceback.*\n(?: .*\n)+.*")
_LIBRARY = "site-packages/"
_LIBRARY_ECHO = re.compile(
    r'^((\[rank\d+\]: |)( *)File "(?:site-packages|python3\.\d+)/.*\n)(?:\2\3 .*\n)+'
    r"|^(site-packages/\S+:\d+: \w*Warning: .*\n)  \S.*\n",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str

    @property
    def library_file(self) -> str | None:
        """torch/nn/modules/rnn.py, or None for the script and the standard library."""
        return self.file.removeprefix(_LIBRARY) if self.file.startswith(_LIBRARY) else None

    @property
    def is_own(self) -> bool:
        """In one of the script's files, whose paths are relative to its folder."""
        return not re.match(r"site-packages/|python3\.\d+/|[/<~]|$", self.file)


def frames(text: str) -> list[Frame]:
    found = map(_FRAME.fullmatch, _MARGIN.sub("", text).split("\n"))
    return [Frame(match[2], int(match[3]), match[4] or "") for match in found if match]


@lru_cache(maxsize=32)  # one verdict asks for the same text several times
def without_source(text: str) -> str:
    """Drop what only echoes the code: the lines under a frame or a warning, and script names."""
    kept = []
    frame_indent: int | None = None
    in_warning = False
    for line in _MARGIN.sub("", text).split("\n"):
        indent = len(line) - len(line.lstrip(" "))
        if frame := _FRAME.fullmatch(line):
            frame_indent = indent
            kept.append(line if frame[2].startswith(_LIBRARY) else line.replace(frame[2], "", 1))
        elif frame_indent is not None and indent > frame_indent:
            continue
        elif in_warning and indent == 2:
            in_warning = False
        else:
            frame_indent = None
            warning = _WARNING.match(line)
            in_warning = in_warning or bool(warning)
            kept.append("line " + line.partition(":")[2] if warning else line)
    return "\n".join(kept)


def without_library_source(text: str) -> str:
    """Evidence gets published, and torch's source is not ours to publish."""
    return _LIBRARY_ECHO.sub(lambda found: found[1] or found[4], text)


def without_warnings(text: str) -> str:
    """Takes what `without_source` gave."""
    return re.sub(r"(?m)^line \d+: \w*Warning: .*\n?", "", text)


def without_finalisers(output: str) -> str:
    """Python prints their errors, often at shutdown, and carries on."""
    return _FINALISER.sub("", _MARGIN.sub("", output))


def printed_errors(output: str) -> list[Raised]:
    """The errors that a test runner, a child or a handler printed, and did not raise further."""
    _, *tracebacks = without_finalisers(output).split(_TRACEBACK)
    found = []
    for text in (_TRACEBACK + each for each in tracebacks):
        if error := _error_after_frames(text):
            found.append(Raised(type=error[0], message=error[1].partition("\n")[0], traceback=text))
    return found


def last_printed_error(output: str) -> Raised | None:
    return next(reversed(printed_errors(output)), None)


def root_error(raised: Raised) -> tuple[str, str]:
    """The type and message of the error itself, from inside any worker's or compiler's wrapping."""
    inner = _error_after_frames(raised.message) if _TRACEBACK in raised.message else None
    kind, message = inner or (raised.type, raised.message.strip())
    while quoted := _QUOTED.search(message):
        kind, message = quoted[1], message[quoted.end() :].lstrip()
    if kind == "CompilationError" and (reason := _TRITON_REASON.search(message)):
        return reason[1] or kind, reason[2] or reason[3]
    is_a_build = kind == "CppCompileError" or message.startswith("Error building extension")
    if is_a_build and (reason := _CPP_REASON.search(message)):
        return kind, reason[1]
    return kind, "" if COMPILERS_ADVICE.match(message) else message


def first_cause(raised: Raised) -> Raised:
    """The error that began a chain of `raise ... from`."""
    chain = raised.traceback.rpartition("\nDuring handling of the above exception")[2]
    cause, chained, _ = chain.partition("\nThe above exception was the direct cause")
    return (chained and last_printed_error(cause)) or raised


def _error_after_frames(text: str) -> tuple[str, str] | None:
    """What follows the last traceback's frames. Its message may quote further frames."""
    lines = without_source(text[text.rfind(_TRACEBACK) :]).split("\n")
    for index, (above, line) in enumerate(pairwise(lines), 1):
        if _FRAME.fullmatch(above) and (error := _EXCEPTION.fullmatch(line)):
            message = "\n".join([error[2] or "", *lines[index + 1 :]]).strip()
            return error[1].rpartition(".")[2], message
    return None


def trimmed(text: str, keep: int = 6) -> str:
    """For a report: no C++ frames, and of a long run of Python frames only its two ends."""
    lines: list[str] = []
    run: list[list[str]] = []

    def flush() -> None:
        if len(run) > keep + 3:
            run[2:-keep] = [[f"  [{len(run) - keep - 2} frames left out]"]]
        lines.extend(line for block in run for line in block)
        run.clear()

    for line in text.rstrip().split("\n"):
        if _FRAME.fullmatch(line):
            run.append([line])
        elif run and line.startswith("    "):
            if line.strip(" ~^"):
                run[-1].append(line)
        elif not line.startswith("frame #"):
            flush()
            lines.append(line)
    flush()
    return "\n".join(lines)
