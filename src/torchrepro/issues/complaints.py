"""What a report says went wrong: an error, a crash, a warning or a hang."""

import re
import sys
from collections.abc import Iterator, Sequence

from torchrepro.evidence.records import Observation, Raised
from torchrepro.evidence.tracebacks import COMPILERS_ADVICE
from torchrepro.issues import phrases
from torchrepro.issues.issue import Complaint, Silent
from torchrepro.issues.passages import sentences_of
from torchrepro.verdicts.signatures import derive

_TYPE = (
    r"(?:\w+\.)*([A-Z]\w*(?:Error|Exception)|Unsupported|BackendCompilerFailed|StopIteration"
    r"|GuardOnDataDependentSymNode|Exception)"
)
_MARGIN = re.compile(r"^[ \t>#*|-]*(?:\[\w+\]:? ?)*(?:E {2,})?[ \t`*]*")
_RAISED = re.compile(rf"(?<![\w/]){_TYPE} ?: *(.*)|^{_TYPE}$")
_AFTER_FRAMES = re.compile(r"((?:\w+\.)*[A-Z]\w+)(?:: *(.*))?")
_WARNING = re.compile(r"\b([A-Z]\w*Warning): +(.+)")
# These only pass on another error, or follow from one in another process.
_SECOND_HAND = re.compile(
    r"ChildFailedError|CalledProcessError|Process(Raised|Exited)Exception|raised:$|Caught \w+ in "
    r"|operation failed in the TorchScript|Connection (reset|closed) by peer|BrokenPipeError"
    r"|exited unexpectedly|-- Process \d|SignalException"
)
_SIGNALS = {
    "SIGSEGV": r"seg(mentation)?[ -]?(fault|violation)|sigsegv|segv on|access violation"
    r"|exit code -?(139|11)\b|signal 11\b|heap-buffer-overflow",
    "SIGFPE": r"floating[ -]point exception|sigfpe|\bfpe\b|exit code 136\b",
    "SIGABRT": r"\babort(ed|s)?\b|sigabrt|terminate called|double free|free\(\): |malloc\(\): "
    r"|corrupted (size|double)|munmap_chunk|exit code 134\b",
    "SIGBUS": r"bus error|sigbus",
    "SIGILL": r"illegal instruction \(core|sigill",
}
# One stray write ends in any of these, depending on the heap.
_CORRUPTION = r"\(SIG(SEGV|BUS)\)|^(free|malloc|munmap_chunk)\(\): |^double free|^corrupted "
_CRASH = re.compile(r"\bcrash\w*|core dump\w*|kernel (dies|died)", re.IGNORECASE)
_ABOUT_COLLECT_ENV = re.compile(r"collect_env|(collection|environment) script", re.IGNORECASE)
_QUOTATION = re.compile(r"`+([^`]+)`+|[\"“]([^\"”]{12,})[\"”]")
_INTRODUCES_ONE = re.compile(
    r"(error|exception|message|fails?|failed|raises?|throws?|complains|dies|crashes)"
    r"(?: (?:with|saying|that says|says|is|like|reads|of|that|an?|the|error|message))*:? *$",
    re.IGNORECASE,
)
_PROSE_RESUMES = re.compile(r"\.(?: |$)|,? (?:when|while|but|whereas|after|if|which|on|in) ")
_MISSING_ERROR = re.compile(
    r"silently (accept|succeed|pass)|accepted silently|(should|must|ought to) (also )?"
    r"(raise|throw|error|reject|be rejected)|missing (\w+ )?(check|validation)",
    re.IGNORECASE,
)
_ELISION = re.compile(r"\s*(?:[\[(<]?(?:\.\.\.|…)[\])>]?|<[\w -]+>)")


def in_output(text: str) -> Complaint | None:
    """In a traceback, a log or a comment."""
    # The error that was being handled is often one that the script expected.
    lines = [
        _MARGIN.sub("", line[:1000]).rstrip("`* ")
        for line in text.rpartition("During handling of the above exception")[2].split("\n")
    ]
    errors = list(_errors(lines, text))
    first_hand = [each for each in errors if not _SECOND_HAND.search(": ".join(each))]
    if first_hand:
        return _of_error(*next((each for each in first_hand if each[1]), first_hand[0]))
    if crash := _of_crash("\n".join(lines)):
        return crash
    return _of_error(*errors[0]) if errors and errors[0][1] else None


def in_prose(text: str) -> Complaint | None:
    """An error whose words a sentence quotes."""
    for sentence in sentences_of(text):
        if found := _RAISED.search(sentence):
            before = sentence[: found.start()]
            if found[2] and not phrases.is_a_wish(before):
                return _of_error(found[1], _as_quoted(before, found[2]))
        for quoted in _QUOTATION.finditer(sentence):
            before, words = sentence[: quoted.start()], quoted[1] or quoted[2]
            is_named = _INTRODUCES_ONE.search(before[-80:]) or re.search(
                r"(Error|Exception)\W{0,3}(saying|with|with the message)?\W{0,3}$", before[-80:]
            )
            is_named = is_named or re.match(" error", sentence[quoted.end() :])
            is_a_message = len(words.split()) >= 3 and not re.search(r"\w=|torch\.\w+\(", words)
            if is_named and is_a_message and not phrases.is_a_wish(before):
                return _of_crash(words) or _of_error("", words)
    return None


def in_a_bare_message(text: str, lead: str) -> Complaint | None:
    """A block that holds an error's words without its type."""
    first = text.strip().partition("\n")[0].strip()[:300]
    is_announced = re.search(r"error|exception|fails|raises|throws", lead, re.IGNORECASE)
    reads_like_one = re.match(r"[A-Za-z\"'].* .* ", first) and not re.search(
        r"tensor\(|: +\d", first
    )
    return _of_error("", first) if is_announced and reads_like_one and "\n" not in text else None


def as_a_warning(text: str) -> Complaint | None:
    if not (found := _WARNING.search(text)):
        return None
    message = found[2].partition(" (Triggered")[0].rstrip('`"')
    return Complaint(found[0], _of_error(found[1], message).patterns, is_failure=False)


def only_named(texts: Sequence[str]) -> Complaint | None:
    """A crash, or an error's type, that a sentence names without quoting it."""
    clauses = [*_statements_of_fact(texts)]
    for clause in clauses:
        if crash := _of_crash(clause):
            return crash
    for clause in clauses:
        if "INTERNAL ASSERT" in clause.upper():
            return Complaint("an internal assertion", ("INTERNAL ASSERT FAILED",), is_vague=True)
        if named := re.search(
            rf"(?:raise|throw|fail|get|give|hit)\w*\b.{{0,30}}?\b{_TYPE}", clause
        ):
            return Complaint(named[1], (rf"^(\w+\.)*{named[1]}\b",), is_vague=True)
    return None


def any_crash(texts: Sequence[str]) -> Complaint | None:
    if any(map(_CRASH.search, _statements_of_fact(texts))):
        return Complaint("a crash", (r"\(SIG(SEGV|BUS|ABRT|FPE|ILL)\)",), is_vague=True)
    return None


def misses_an_error(texts: Sequence[str]) -> bool:
    """Whether the report wants some input refused, so that a quoted error may be the model."""
    return any(map(_MISSING_ERROR.search, texts))


def silent_symptom(texts: Sequence[str]) -> Silent | None:
    """The name of a symptom that leaves nothing to paste."""
    said = "\n".join(_statements_of_fact(texts))
    kinds: dict[Silent, str] = {
        "hang": r"\bhang(s|ing|ed)?\b|\bhung\b|dead ?lock|\bfreezes\b(?! (the|all|its|a)\b)"
        r"|\bstuck\b|infinite loop"
        r"|never (return|finish|end|terminat|complet|exit)|forever|indefinitely",
        "memory": r"memory leak|leaks? (\w+ )?memory|more (\w+ )?memory"
        r"|(memory|rss|ram)( usage| use)? (keeps|grows|increas|regress|climbs)",
        "time": r"\bslower\b|slow ?down|(performance|perf|speed) regression|(x|times) longer",
    }
    return next((kind for kind, words in kinds.items() if re.search(words, said, re.I)), None)


def _statements_of_fact(texts: Sequence[str]) -> Iterator[str]:
    for sentence in (each for text in texts for each in sentences_of(text)):
        for clause in phrases.CLAUSES.split(sentence):
            is_denied = re.search(
                r"(\bnot|n't|\bno|without) +(\w+ +)?(seg|crash|hang|rais)", clause
            )
            if not (is_denied or phrases.is_a_wish(clause) or _ABOUT_COLLECT_ENV.search(clause)):
                yield clause


def _errors(lines: Sequence[str], text: str) -> Iterator[tuple[str, str]]:
    """Each type with the first line of its message."""
    after_frames = {
        found[1] for found in re.finditer(r'(?m)^ +File ".*\n(?: {4}.*\n)*(\S[^:\n]*)', text)
    }
    for index, line in enumerate(lines):
        if re.match(r"(raise|except|class|with|assert) |\d+ +(raise|except) |File ", line):
            continue
        found = _RAISED.search(line) if "Warning: " not in line else None
        if not found and (line.partition(":")[0] in after_frames or _is_pythons_own(line)):
            found = _AFTER_FRAMES.fullmatch(line)
        if found:
            kind, message = (found[1] or found[3]).rpartition(".")[2], found[2] or ""
            if not message and line.endswith(":"):
                message = next(filter(None, lines[index + 1 : index + 4]), "")
                message = "" if COMPILERS_ADVICE.match(message) else message
            while inner := _RAISED.match(message):
                kind, message = inner[1] or inner[3], inner[2] or ""
            yield kind, "" if message.startswith("=====") else message


def _is_pythons_own(line: str) -> bool:
    """Such as decimal.InvalidOperation, whose name does not say that it is an error."""
    found = re.match(r"(\w+)\.[A-Z][a-z]\w+: ", line)
    return bool(found and found[1] in sys.stdlib_module_names)


def _as_quoted(before: str, rest: str) -> str:
    """Where the message ends and the sentence goes on."""
    opening = next((mark for mark in '`"“' if before.rstrip("*").endswith(mark)), "")
    if not opening and rest[0] in '`"“':
        opening, rest = rest[0], rest[1:]
    if opening:
        return rest.partition("”" if opening == "“" else opening)[0]
    if not before.strip("*_ "):
        return rest.rstrip("*_ ")
    third_word = re.match(r"(\S+ +){2}\S*?\w", rest)
    end = _PROSE_RESUMES.search(rest, third_word.end() if third_word else 0)
    return rest[: end.start()] if end else rest


def _of_error(kind: str, message: str) -> Complaint:
    words = ": ".join(filter(None, [kind, message]))
    # A path from Windows, and whatever the author cut, would never match.
    message = re.sub(r"(\b[A-Z]:|(?<=[\w.]))\\+(?=[\w.])", "/", message)
    parts = [part.strip() for part in _ELISION.split(message)]
    message = parts[0] if len(parts[0]) >= 20 else max(parts, key=len)
    if not re.search("[A-Za-z]", message):
        after = r"(: assert .*|: *)?$" if words == kind else r"\b"
        return Complaint(words, (rf"^(\w+\.)*{kind or 'Error'}{after}",), is_vague=True)
    raised = Raised(type=kind or "Error", message=message, traceback="")
    pattern = derive(Observation(exit_code=1, exception=raised))
    if not kind or message != parts[0]:
        pattern = pattern.removeprefix(f"{raised.type}: ")
    return Complaint(words, (pattern,))


def _of_crash(text: str) -> Complaint | None:
    for name, words in _SIGNALS.items():
        if found := re.search(words, text, re.IGNORECASE):
            is_corruption = name in ("SIGSEGV", "SIGBUS") or re.search("free|alloc|corrupt", text)
            patterns = (rf"\({name}\)", *([_CORRUPTION] if is_corruption else []))
            return Complaint(f"{found[0].strip(' :')} ({name})", patterns)
    return None
