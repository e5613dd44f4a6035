"""A bug's signature: the words that it, and no other failure, shows."""

import re
from dataclasses import dataclass

from torchrepro.errors import UsageError
from torchrepro.evidence import tracebacks
from torchrepro.evidence.records import Observation, Raised
from torchrepro.text import one_line

_SIGNAL_WORDS = {
    "SIGSEGV": "Segmentation fault",
    "SIGABRT": "Aborted",
    "SIGBUS": "Bus error",
    "SIGFPE": "Floating point exception",
    "SIGILL": "Illegal instruction",
    "SIGKILL": "Killed",
}
_VOLATILE = re.compile(
    r"""(?P<place>(?:\bat\s)?["']?(?:[\w.~+-]*/[\w./+-]*\.\w+|\w+\.(?:cpp|cuh|cu|cc|c|h|py)\b)"""
    r"""["']?(?::\d+)?)"""
    r"|(?P<address>0x[0-9a-fA-F]+)"
    r"|(?P<number>(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
)
_WILDCARDS = {"place": ".*", "address": r"\w+", "number": r"[-+.\de]+"}
_ARTICLE = re.compile(r"(?<= )(?:an?|the) ")
_DISTINCTIVE_LENGTH = 20


@dataclass(frozen=True)
class Signature:
    patterns: tuple[str, ...]  # several wordings of one bug
    ignore_values: bool = False  # the bug is stated not to depend on what kernels compute
    # Taken from a failure. So only a failure matches, and an article more or less is no change.
    derived: bool = False

    def __post_init__(self) -> None:
        for pattern in self.patterns:
            try:
                matches_anything = re.search(pattern, "")
            except (re.error, OverflowError, RecursionError) as error:
                raise UsageError(
                    f"{pattern!r} is not a regular expression ({error}). "
                    "Put a backslash before brackets that are meant literally."
                ) from None
            if matches_anything:
                raise UsageError(f"{pattern!r} matches any output. Give words from the error.")

    def shown_by(self, observation: Observation) -> str | None:
        text = _searchable_text(observation)
        if self.derived:
            text = tracebacks.without_warnings(text) if observation.exit_code != 0 else ""
        return self.found_in(text)

    def found_in(self, text: str) -> str | None:
        """The line on which a pattern first matches."""
        searched = _ARTICLE.sub("", text) if self.derived else text
        for pattern in self.patterns:
            wanted = _ARTICLE.sub("", pattern) if self.derived else pattern
            # People paste messages as they are, brackets and all.
            found = re.search(wanted, searched, re.MULTILINE) or re.search(
                re.escape(wanted), searched
            )
            if found:
                return (
                    text.split("\n")[searched.count("\n", 0, max(found.end() - 1, 0))] or found[0]
                )
        return None


def ending(observation: Observation) -> str:
    """How a failed script ended, in one line."""
    if raised := _failure(observation):
        return described(raised)
    last_line = "" if observation.signal else _last_line(observation)
    return one_line(f"{_death(observation)}: {last_line}" if last_line else _death(observation))


def described(raised: Raised) -> str:
    kind, message = tracebacks.root_error(raised)
    return one_line(f"{kind}: {_headline(message)}" if message else kind)


def derive(observation: Observation) -> str:
    """A pattern for this failure that leaves out library paths, line numbers and addresses."""
    raised = _failure(observation)
    if raised is None:
        words = "" if observation.signal else _generalised(_last_line(observation))
        return words or _escaped(_death(observation).partition(" (")[0]) + r"\b"
    kind, message = tracebacks.root_error(raised)
    words = _generalised(_headline(message))
    if len(_VOLATILE.sub("", _headline(message))) >= _DISTINCTIVE_LENGTH:
        return words  # without the type, which releases refine
    if words:
        return f"{kind}: {words}"
    frames = tracebacks.frames(raised.traceback)
    if not frames:
        return kind
    # Only its place tells a bare error from another. The script's lines never move; a library's do.
    last = frames[-1]
    line = "" if last.library_file or last.file.startswith("python3") else f"line {last.line}, "
    return rf"{line}in {_escaped(last.function)}\n[\w.]*{kind}\b"


def _searchable_text(observation: Observation) -> str:
    raised = observation.exception
    parts = [": ".join(tracebacks.root_error(raised)), raised.traceback] if raised else []
    parts.append(observation.output)
    # Every uncaught exception exits 1, so that status says nothing about which one it was.
    if observation.signal or (observation.exit_code != 0 and not _failure(observation)):
        parts.append(_death(observation))
    return "\n".join(map(tracebacks.without_source, parts))


def _failure(observation: Observation) -> Raised | None:
    if observation.exception or observation.signal:
        return observation.exception
    return tracebacks.last_printed_error(observation.output)


def _last_line(observation: Observation) -> str:
    output = tracebacks.without_warnings(tracebacks.without_source(observation.output))
    return output.strip().rpartition("\n")[2]


def _death(observation: Observation) -> str:
    if name := observation.signal:
        return f"{_SIGNAL_WORDS[name]} ({name})" if name in _SIGNAL_WORDS else f"Killed by {name}"
    return f"exit status {observation.exit_code}"


def _headline(message: str) -> str:
    return message.partition("\n")[0]


def _generalised(line: str) -> str:
    # Later releases tend to add advice after the first sentence.
    cut = re.compile(r"(?<=[\w)])\. +[A-Z]").search(line, 2 * _DISTINCTIVE_LENGTH)
    line = line[: cut.start()] if cut else line[:300]
    pattern, position = "", 0
    for volatile in _VOLATILE.finditer(line):
        literal = line[position : volatile.start()]
        pattern += _escaped(literal.rstrip(" (") if volatile["place"] else literal)
        pattern += _WILDCARDS[volatile.lastgroup or ""]
        position = volatile.end()
    pattern += _escaped(line[position:].rstrip(" .)" if pattern.endswith(".*") else " ."))
    return pattern.removeprefix(".*").removesuffix(".*").strip()


def _escaped(text: str) -> str:
    """re.escape, but readable: spaces and hyphens stay as they are."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)
