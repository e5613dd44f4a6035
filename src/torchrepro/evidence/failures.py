"""The errors in an observation, wherever they surfaced, and which of them is the real one."""

import re
from collections.abc import Iterable

from torchrepro.evidence import tracebacks
from torchrepro.evidence.records import Child, Observation, Raised
from torchrepro.text import one_line

_SIGNAL_WORDS = {
    "SIGSEGV": "Segmentation fault",
    "SIGABRT": "Aborted",
    "SIGBUS": "Bus error",
    "SIGFPE": "Floating point exception",
    "SIGILL": "Illegal instruction",
    "SIGKILL": "Killed",
}
_PYTEST_FAILURE = re.compile(r"^_+ .*\w.* _+\n((?:(?!_+ .*\w.* _+$|={3,}|-{3,}).*\n)*)", re.M)
_PYTEST_PLACE = re.compile(r"^(\S+\.py):(\d+):(?: in \S+| ([\w.]*))?$", re.MULTILINE)
_ERROR_LINE = re.compile(r"^(?:\w+\.)*([A-Z]\w*(?:Error|Exception)) ?: +(\S.*)", re.MULTILINE)
# Code that starts processes, and raises errors of its own when they fail.
_LAUNCHERS = re.compile(r"subprocess\.py|multiprocessing/|concurrent/|distributed/(launch|elastic)")
_NO_SUCH_API = re.compile(
    "module .* has no attribute|cannot import name|No module named|unexpected keyword argument"
)
_MISSING_NAME = re.compile(
    r"(?:cannot import name|has no attribute|No module named) '(?:\w+\.)*(\w+)'"
)
_NO_CLEAN_ERROR = re.compile(r"INTERNAL ASSERT|ASSERT FAILED|[Pp]lease report a bug|\(SIG[A-Z]+\)")
_ABOUT_AN_EXIT = re.compile(r"exit|signal|status|return ?code|worker|process|child", re.IGNORECASE)


def errors_in(seen: Observation) -> list[Raised]:
    """Every error that showed. The one that ended the script, if any, comes first."""
    found = [seen.exception] if seen.exception else []
    found += [_of_child(child) for child in seen.children if not child.left_running]
    found += [*seen.caught, *tracebacks.printed_errors(seen.output), *_of_pytest(seen.output)]
    if found or seen.exit_code != 0:
        return found
    lines = _ERROR_LINE.finditer(tracebacks.without_finalisers(seen.output))
    return [Raised(type=line[1], message=line[2], traceback="") for line in lines]


def failure(seen: Observation) -> Raised | None:
    """The error that the run comes down to: a worker's own, and not its launcher's."""
    if seen.signal:
        return seen.exception
    errors = errors_in(seen)
    if seen.exception and not _is_wrapper(seen.exception, seen):
        return seen.exception
    inner = [each for each in errors if not _is_wrapper(each, seen)]
    # A child that printed no error, or only exited, says less than any real exception.
    exceptions = [each for each in inner if each.type]
    if exceptions and not seen.children and not seen.exception and seen.exit_code != 0:
        return exceptions[-1]
    return next(iter(exceptions or inner or errors), None)


def ending(observation: Observation) -> str:
    """How a failed script ended, in one line."""
    if raised := failure(observation):
        return described(raised)
    words = "" if observation.signal else last_line(observation)
    return one_line(f"{death(observation)}: {words}" if words else death(observation))


def described(raised: Raised) -> str:
    kind, message = tracebacks.root_error(raised)
    return one_line(": ".join(filter(None, (kind, headline(message)))))


def death(process: Observation | Child) -> str:
    if name := process.signal:
        return f"{_SIGNAL_WORDS[name]} ({name})" if name in _SIGNAL_WORDS else f"Killed by {name}"
    return f"exit status {process.exit_code}"


def last_line(seen: Observation) -> str:
    output = tracebacks.without_warnings(tracebacks.without_source(seen.output))
    return output.strip().rpartition("\n")[2]


def headline(message: str) -> str:
    return message.partition("\n")[0]


def _of_child(child: Child) -> Raised:
    """A death has no type."""
    return child.exception or Raised(type="", message=f"{death(child)} in a child", traceback="")


def _of_pytest(output: str) -> list[Raised]:
    found = []
    for section in _PYTEST_FAILURE.findall(output + "\n") if "\nE  " in output else ():
        words = "\n".join(re.findall(r"^E +(.*)", section, re.MULTILINE)).strip()
        places = _PYTEST_PLACE.findall(section)
        if words and places:
            named = re.match(r"(?:\w+\.)*(\w+)(?:: |$)", words)
            kind, message = (named[1], words[named.end() :]) if named else ("AssertionError", words)
            frames = "".join(f'  File "{file}", line {line}\n' for file, line, _ in places)
            found.append(Raised(type=kind, message=message, traceback=f"{frames}{kind}: {message}"))
    return found


def _is_wrapper(raised: Raised, seen: Observation) -> bool:
    """It only says that another process failed."""
    frames = tracebacks.frames(raised.traceback.partition(f"{raised.type}: ")[0])
    if not frames or tracebacks.root_error(raised)[0] != raised.type:
        return False
    about_an_exit = _ABOUT_AN_EXIT.search(f"{raised.type} {headline(raised.message)}")
    if _LAUNCHERS.search(frames[-1].file):
        return bool(about_an_exit)
    by_the_script = raised is seen.exception and frames[-1].is_own and bool(seen.children)
    return by_the_script and bool(about_an_exit or raised.type == "AssertionError")


def lacks_the_api(seen: Observation) -> bool:
    """The script itself asked for a name or an argument that was not there."""
    frames = tracebacks.frames(seen.exception.traceback) if seen.exception else []
    return bool(frames) and frames[-1].is_own and bool(_NO_SUCH_API.search(ending(seen)))


def lacks_a_name(errors: Iterable[Raised]) -> bool:
    return any(_NO_SUCH_API.search(each.message) for each in errors)


def missing_name(seen: Observation) -> str | None:
    """The module or attribute for want of which the script failed."""
    found = _MISSING_NAME.search(ending(seen))
    return found[1] if found else None


def has_crashed(seen: Observation) -> bool:
    """It died of a signal or of an internal assertion, which no healthy release does."""
    return bool(_NO_CLEAN_ERROR.search(ending(seen)))
