"""What a report says went wrong: an error that it quotes, a crash, or a silent symptom."""

import re
import sys
from collections.abc import Iterator, Sequence

from torchrepro.evidence.failures import headline
from torchrepro.evidence.records import Observation, Raised
from torchrepro.evidence.tracebacks import COMPILERS_ADVICE, root_error
from torchrepro.issues import phrases
from torchrepro.issues.issue import Complaint, Excerpt, Silent
from torchrepro.issues.passages import sentences_of
from torchrepro.verdicts.signatures import derive

_TYPE = (
    r"(?:\w+\.)*([A-Z]\w*(?:Error|Exception)|Unsupported|BackendCompilerFailed|StopIteration"
    r"|GuardOnDataDependentSymNode|Exception)"
)
_MARGIN = re.compile(r"^[ \t>#*|-]*(?:\[\w+\]:? ?)*(?:E {2,})?[ \t`*]*")
_RAISED = re.compile(rf"(?<![\w/]){_TYPE} ?: *(.*)|^{_TYPE}$")
_AFTER_FRAMES = re.compile(r"((?:\w+\.)*[A-Z]\w+)(?:: *(.*))?")
# These only pass on another error, or follow from one in another process.
_SECOND_HAND = re.compile(
    r"ChildFailedError|CalledProcessError|Process(Raised|Exited)Exception|raised:$|Caught \w+ in "
    r"|operation failed in the TorchScript|Connection (reset|closed) by peer|BrokenPipeError"
    r"|exited unexpectedly|-- Process \d|SignalException"
)
_SIGNALS = {
    "SIGSEGV": r"seg(mentation)?[ -]?(fault|violation)|sigsegv|segv on|access violation"
    r"|exit code -?(139|11)\b|signal 11\b|heap-buffer-overflow|0xC0000005",
    "SIGKILL": r"(?m:^(?-i:Killed)(: 9)?$)|exit code 137\b",
    "SIGFPE": r"floating[ -]point exception|sigfpe|\bfpe\b|exit code 136\b",
    "SIGABRT": r"(?<!to )(?<!I )\babort(ed|s)?\b|sigabrt|terminate called"
    r"|double free|free\(\): |malloc\(\): "
    r"|corrupted (size|double)|munmap_chunk|exit code 134\b",
    "SIGBUS": r"bus error|sigbus",
    "SIGILL": r"illegal instruction \(core|sigill",
}
# One stray write ends in any of these, depending on the heap.
_CORRUPTION = r"\(SIG(SEGV|BUS)\)|^(free|malloc|munmap_chunk)\(\): |^double free|^corrupted "
_ABOUT_COLLECT_ENV = re.compile(r"collect_env|(collection|environment) script", re.IGNORECASE)
PROSE_RESUMES = re.compile(r"\.(?: |$)|,? (?:when|while|but|whereas|after|if|which|on|in) ")
_MISSING_ERROR = re.compile(
    r"silently (accept|succeed|pass)|accepted silently|(should|must|ought to) (also )?"
    r"(raise|throw|error|reject|be rejected)|missing (\w+ )?(check|validation)",
    re.IGNORECASE,
)
_NO_ERROR = re.compile(
    r"(?i)silent|\b(no|without( an| any)?) (error|exception)|(not|n't) (raise|throw)"
)
SILENT: dict[Silent, re.Pattern[str]] = {
    "hang": re.compile(
        r"(?i)\bhang(s|ing|ed)?\b|\bhung\b|dead ?lock|\bfreezes\b(?! (the|all|its|a)\b)"
        r"|\bstuck\b(?! (on|with) (this|it))"
        r"|infinite loop|never (return|finish|end|terminat|complet|exit)|forever|indefinitely"
    ),
    "memory": re.compile(
        r"(?i)memory leak|leaks? (\w+ )?memory|more (\w+ )?memory"
        r"|(memory|rss|ram)( usage| use)? (keeps|grows|increas|regress|climbs)"
    ),
    "time": re.compile(
        r"(?i)\bslow(er|s)?\b|slow ?down|(performance|perf|speed) regression|(x|times) longer"
    ),
}
_ELISION = re.compile(r"\s*(?:[\[(<]?(?:\.\.\.|…)[\])>]?|<[\w -]+>)")


def quoted_in(excerpt: Excerpt) -> Complaint | None:
    """For saying what a run did not show. Whether one showed the bug is decided from the run."""
    if excerpt.form == "prose":
        return _in_prose(excerpt)
    if excerpt.form == "block":
        return _in_output(excerpt.text)
    lines = excerpt.text.split("\n")
    facts = (each for each in lines if not phrases.is_a_wish(each.partition("Error")[0]))
    return _in_output("\n".join(each for each in facts if not phrases.denies_a_failure(each)))


def _in_output(text: str) -> Complaint | None:
    # The error that was being handled is often one that the script expected.
    lines = [
        _MARGIN.sub("", line[:1000]).rstrip("`* ")
        for line in text.rpartition("During handling of the above exception")[2].split("\n")
    ]
    errors = list(_errors(lines, text))
    first_hand = [each for each in errors if not _SECOND_HAND.search(": ".join(each))]
    if first_hand:
        return of_error(*next((each for each in first_hand if each[1]), first_hand[0]))
    if crash := of_crash("\n".join(lines)):
        return crash
    return of_error(*errors[0]) if errors and errors[0][1] else None


def _in_prose(excerpt: Excerpt) -> Complaint | None:
    for sentence in sentences_of(excerpt.text):
        found = _RAISED.search(sentence)
        if found and found[2] and not phrases.is_wished_at(sentence, found.start()):
            return of_error(found[1], _as_quoted(sentence[: found.start()], found[2]))
    return next(filter(None, map(of_crash, facts_in([excerpt]))), None)


def misses_an_error(excerpts: Sequence[Excerpt]) -> bool:
    """Whether the report wants some input refused, so that a quoted error may be the model."""
    return any(_MISSING_ERROR.search(each.text) for each in excerpts if each.form == "prose")


def tells_of_silence(excerpts: Sequence[Excerpt]) -> bool:
    """Whether it speaks of a call that raises nothing, beside any that does."""
    return any(_NO_ERROR.search(each.text) for each in excerpts) or misses_an_error(excerpts)


def silent_symptom(excerpts: Sequence[Excerpt]) -> Silent | None:
    """The name of a symptom that leaves nothing to paste."""
    said = "\n".join(facts_in(excerpts))
    return next((kind for kind, words in SILENT.items() if words.search(said)), None)


def is_second_hand(error: Raised) -> bool:
    kind, message = root_error(error)
    return bool(_SECOND_HAND.search(f"{kind}: {headline(message)}"))


def facts_in(excerpts: Sequence[Excerpt]) -> Iterator[str]:
    """The clauses of its sentences, less wishes and denials."""
    prose = (each.text for each in excerpts if each.form == "prose" and each.role != "right")
    return (clause for text in prose for clause in facts_of(text))


def facts_of(text: str) -> Iterator[str]:
    for clause in (each for whole in sentences_of(text) for each in phrases.CLAUSES.split(whole)):
        is_no_fact = phrases.denies_a_failure(clause) or phrases.is_a_wish(clause)
        if not is_no_fact and not _ABOUT_COLLECT_ENV.search(clause):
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
    end = PROSE_RESUMES.search(rest, third_word.end() if third_word else 0)
    return rest[: end.start()] if end else rest


def of_error(kind: str, message: str) -> Complaint:
    words = ": ".join(filter(None, [kind, message]))
    # A path from Windows, and whatever the author cut, would never match.
    message = re.sub(r"(\b[A-Z]:|(?<=[\w.]))\\+(?=[\w.])", "/", message)
    parts = [part.strip() for part in _ELISION.split(message)]
    message = parts[0] if len(parts[0]) >= 20 else max(parts, key=len)
    if not re.search("[A-Za-z]", message):
        after = r"(: assert .*|: *)?$" if words == kind else r"\b"
        return Complaint(words, (rf"^(\w+\.)*{kind or 'Error'}{after}",))
    raised = Raised(type=kind or "Error", message=message, traceback="")
    pattern = derive(Observation(exit_code=1, exception=raised))
    if not kind or message != parts[0]:
        pattern = pattern.removeprefix(f"{raised.type}: ")
    return Complaint(words, (pattern,))


def of_crash(text: str) -> Complaint | None:
    for name, words in _SIGNALS.items():
        if found := re.search(words, text, re.IGNORECASE):
            is_corruption = name in ("SIGSEGV", "SIGBUS") or re.search("free|alloc|corrupt", text)
            patterns = (rf"\({name}\)", *([_CORRUPTION] if is_corruption else []))
            return Complaint(f"{found[0].strip(' :')} ({name})", patterns, is_a_crash=True)
    return None
