"""A bug's signature: the words that it, and no other failure, shows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from torchrepro.evidence import failures, tracebacks
from torchrepro.evidence.echoes import without_echoes
from torchrepro.evidence.records import Observation, Raised
from torchrepro.evidence.redaction import scrubbed, unredacted
from torchrepro.verdicts.wording import check_words, find_words

_VOLATILE = re.compile(
    r"""(?P<place>(?:\bat\s)?["']?(?:[\w.~+-]*/[\w./+-]*\.\w+|\w+\.(?:cpp|cuh|cu|cc|c|h|py)\b)"""
    r"""["']?(?::\d+)?)"""
    r"|(?P<address>0x[0-9a-fA-F]+)"
    r"|(?P<number>(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
)
_WILDCARDS = {"place": ".*", "address": r"\w+", "number": r"[-+.\de]+"}
_ARTICLE = re.compile(r"(?<= )(?:an?|the) ")
_DISTINCTIVE_LENGTH = 20

Line = tuple[str, int]  # of one of the script's files


@dataclass(frozen=True)
class Place:
    """A statement of the script. Pythons differ in which of its lines a traceback names."""

    file: str
    first: int
    last: int

    def __str__(self) -> str:
        return f"{self.file}:{self.first}"

    def holds(self, file: str, line: int) -> bool:
        return file == self.file and self.first <= line <= self.last


@dataclass(frozen=True)
class Signature:
    patterns: tuple[str, ...] = ()  # several wordings of one bug
    # Taken from a failure. So only a failure matches, and an article more or less is no change.
    derived: bool = False
    places: tuple[Place, ...] = ()  # the script's statements that led to that failure

    def __post_init__(self) -> None:
        for pattern in self.patterns:
            check_words(pattern)

    def shown_by(self, observation: Observation) -> str | None:
        """The line that shows the bug, in an error or in the output."""
        errors = failures.errors_in(observation)
        shown = (self.shown_in(error, observation) for error in self.candidates(observation))
        if (line := next(filter(None, shown), None)) or self.places:
            return line
        parts = [observation.output]
        # Every uncaught exception exits 1, so that status says nothing about which one it was.
        if observation.signal or (observation.exit_code and not any(e.type for e in errors)):
            parts.append(failures.death(observation))
        text = self._searchable(parts, observation)
        if self.derived:
            text = tracebacks.without_warnings(text) if observation.exit_code != 0 else ""
        return self.found_in(text)

    def candidates(self, observation: Observation) -> list[Raised]:
        """Every error that showed, and those that the script reported in words of its own."""
        handled = observation.witness.handled if observation.witness else ()
        reported = (each for each in handled if each.how == "reported")
        expected = () if self.derived else observation.expected
        return [*failures.errors_in(observation), *reported, *expected]

    def only_in_a_banner(self, observation: Observation) -> bool:
        """Whether the output has the words only in texts that the script prints in any case."""
        output, banners = (
            observation.output,
            observation.witness.banners if observation.witness else (),
        )
        for banner in sorted(filter(self.found_in, banners), key=len, reverse=True):
            output = output.replace(banner, " ")
        rest = observation.model_copy(update={"output": output})
        return output != observation.output and self.shown_by(rest) is None

    def shown_in(self, error: Raised, observation: Observation) -> str | None:
        if self.places and not self._is_at_its_place(error):
            return None
        root = ": ".join(filter(None, tracebacks.root_error(error)))
        text = self._searchable([root, error.traceback], observation)
        return self.found_in(tracebacks.without_warnings(text) if self.derived else text)

    def found_in(self, text: str) -> str | None:
        """The line on which a pattern first matches. The text has been redacted; they have not."""
        searched = _ARTICLE.sub("", text) if self.derived else text
        for pattern in self.patterns:
            wanted = _ARTICLE.sub("", f" {pattern}")[1:] if self.derived else pattern
            found = find_words(wanted, searched)
            if not found and "/" in wanted:
                found = find_words(wanted, unredacted(searched))
                found = found or find_words(scrubbed(wanted), searched)
            if found:
                row = found.string.count("\n", 0, max(found.end() - 1, 0))
                return text.split("\n")[row] or found[0]
        return None

    def _searchable(self, parts: Iterable[str], observation: Observation) -> str:
        """Without quoted code, and the script's own names of which the words are only a part."""
        echoes = frozenset(observation.echoes)
        text = "\n".join(_without_code(part, echoes) for part in parts)
        for name in observation.witness.names if observation.witness and not self.derived else ():
            if self.found_in(name) and (self.found_in(name[1:]) or self.found_in(name[:-1])):
                text = re.sub(rf"\b{name}\b", "...", text)
        return text

    def _is_at_its_place(self, error: Raised) -> bool:
        """Releases differ in how many frames they pass on, so either side may know fewer."""
        lines = own_lines(error)
        known = [line for line in lines if any(place.holds(*line) for place in self.places)]
        met = [place for place in self.places if any(place.holds(*line) for line in lines)]
        return bool(known) and (known == lines or len(met) == len(self.places))


def own_lines(error: Raised) -> list[Line]:
    frames = tracebacks.frames(error.traceback)
    return list(dict.fromkeys((frame.file, frame.line) for frame in frames if frame.is_own))


def derive(observation: Observation, *, placed: bool = False) -> str:
    """A pattern for this failure that leaves out library paths, line numbers and addresses.

    It is `placed` when the signature will hold the script's statements beside it.
    """
    raised = failures.failure(observation)
    if raised is None:
        words = "" if observation.signal else _generalised(failures.last_line(observation))
        return words or _escaped(failures.death(observation).partition(" (")[0]) + r"\b"
    if not raised.type:
        return _escaped(raised.message)
    raised = tracebacks.first_cause(raised)
    kind, message = tracebacks.root_error(raised)
    words = _generalised(failures.headline(message))
    if len(_VOLATILE.sub("", failures.headline(message))) >= _DISTINCTIVE_LENGTH:
        return words  # without the type, which releases refine
    if words:
        return f"{kind}: {words}"
    frames = tracebacks.frames(raised.traceback)
    if not frames or (placed and frames[-1].is_own):
        return kind
    # Only its place tells a bare error from another. The script's lines never move; a library's do.
    last = frames[-1]
    line = f"line {last.line}, " if last.is_own or last.file.startswith("/") else ""
    return rf"{line}in {_escaped(last.function)}\n[\w.]*{kind}\b"


@lru_cache(maxsize=64)  # along a timeline, most releases print the same
def _without_code(text: str, echoes: frozenset[str]) -> str:
    return tracebacks.without_source(without_echoes(text, echoes))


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
