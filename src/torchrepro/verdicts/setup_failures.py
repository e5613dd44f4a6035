"""Failures that come from how a script was run, and so are not its bug."""

import errno
import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torchrepro.evidence import failures, tracebacks
from torchrepro.evidence.records import Raised, Record
from torchrepro.verdicts import withheld
from torchrepro.verdicts.compile_failures import toolchain_advice

_NO_GPU = re.compile(
    "no NVIDIA driver|No CUDA GPUs|no CUDA-capable device|driver version is insuff|no GPUs found"
    r"|Torch not compiled with CUDA|torch\.cuda\.is_available\(\) is False"
)
_NO_NETWORK = re.compile(
    f"{os.strerror(errno.ENETUNREACH)}|in name resolution|Name or service not known|gaierror"
)
_NO_MODEL = re.compile(
    r"LocalEntryNotFoundError|OfflineModeIsEnabled|connect to '?https://huggingface"
    r"|does not appear to have a file named"
)
_NO_TERMINAL = re.compile(
    f"EOF when reading a line|BdbQuit|{os.strerror(errno.ENOTTY)}|/dev/tty|\\$DISPLAY"
)
_NO_VARIABLE = re.compile(r"environment variable.*(not set|missing)|set (an|the) environment var")
_NO_FILE = re.compile(f"{os.strerror(errno.ENOENT)}|FileNotFoundError|(file|path).* does not exist")
_USAGE = re.compile(r"^usage: ", re.IGNORECASE | re.MULTILINE)
_COMPILER = re.compile(r"g?cc|[gc]\+\+|clang\+*|nvcc")
_CHECKED_FOR = ("gpu", "file", "program", "variable", "module")
_LINES_OF_A_CHECK = 2  # from `if not found:` to its `raise`
_GIVES_UP = r"\n +(assert|raise) "
_QUOTED_FRAME = re.compile(r'File "[^"]*", line \d+')
_CANNOT_START = (126, 127)  # a shell's statuses for a command that it could not run


@dataclass(frozen=True)
class SetupProblem:
    advice: str
    # The probe lacks what a user's machine has, so this is no verdict whatever the bug's words are.
    # Otherwise it may be the bug, if the user says so; but no signature is derived from it.
    is_ours: bool = False
    is_a_mistake: bool = False  # in the script's own code, which no set-up would cure


@dataclass(frozen=True)
class _Failure:
    record: Record
    error: Raised | None
    words: str  # one line
    text: str  # with the errors that led to it, and without source code
    frames: list[tracebacks.Frame]

    @property
    def in_own_code(self) -> bool:
        return bool(self.frames) and self.frames[-1].is_own

    @property
    def last_statement(self) -> str:
        return self.error.traceback.rpartition('File "')[2] if self.error else ""

    def missing(self, kind: str) -> list[str]:
        return [each.name for each in self.record.observation.missing if each.kind == kind]

    def names(self, thing: str) -> bool:
        """A traceback that the message quotes does not name `file` or `line`."""
        words = _QUOTED_FRAME.sub("", self.words)
        return bool(re.search(rf"(?<![\w./]){re.escape(thing)}(?![\w+])", words, re.I))


def setup_problem(record: Record, error: Raised | None = None) -> SetupProblem | None:
    """What is wrong with the set-up, if that explains the error, or else how the script ended."""
    seen = record.observation
    error = error or failures.failure(seen)
    traceback = error.traceback if error else ""
    words = failures.described(error) if error else failures.ending(seen)
    if error and not error.type:  # a child died, and only its output says why
        words = f"{words}: {failures.last_line(seen)}"
    text = f"{words}\n{tracebacks.without_source(traceback)}"
    failure = _Failure(record, error, words, text, tracebacks.frames(traceback))
    problems = [problem for rule in _RULES for problem in rule(failure)]
    return max(problems, key=lambda problem: problem.is_ours, default=None)


def _gpus(failure: _Failure) -> Iterator[SetupProblem]:
    count = failure.record.setup.gpu.count
    if count == 0 and _NO_GPU.search(failure.words):
        yield SetupProblem("The script needs a GPU. Add --gpus N.", is_ours=True)
    elif re.search("invalid device (ordinal|id)", failure.words, re.IGNORECASE):
        yield SetupProblem(f"The script may need more GPUs than {count}. Raise --gpus.")


def _things_withheld(failure: _Failure) -> Iterator[SetupProblem]:
    for thing in withheld.withheld(failure.record.observation, "variable", *withheld.FILE_KINDS):
        # A variable with a default is often beside the point. A file hardly ever is.
        to_blame = thing.kind != "variable" or failure.names(thing.name) or "None" in failure.words
        yield SetupProblem(f"The script asked for {withheld.in_words(thing)}.", to_blame)


def _own_checks(failure: _Failure) -> Iterator[SetupProblem]:
    """The script looked for something, did not find it, and gave up in words of its own."""
    seen = failure.record.observation
    last = failure.frames[-1].line if failure.in_own_code else None
    for thing in (each for each in seen.missing if each.own and each.kind in _CHECKED_FOR):
        just_before = last is not None and 0 <= last - thing.line <= _LINES_OF_A_CHECK
        says_gpu = thing.kind == "gpu" and last and re.search("GPU|CUDA", failure.words, re.I)
        raised_by_it = (just_before or says_gpu) and re.search(_GIVES_UP, failure.last_statement)
        if raised_by_it or (failure.error is None and seen.exit_code and thing.kind != "module"):
            what = (
                withheld.in_words(thing) if thing.withheld else f"{thing.name}, which is not there"
            )
            is_ours = thing.withheld and (bool(raised_by_it) or thing.kind == "program")
            yield SetupProblem(f"The script asked for {what}.", is_ours)


def _packages(failure: _Failure) -> Iterator[SetupProblem]:
    if missing := re.search(r"No module named '?(\w+)(?:'|$)", failure.words):
        advice = f"The stack has no {missing[1]}. Add its package with --with."
        # A package that forgets to declare what it imports has a real bug.
        by_a_library = bool(failure.frames) and failure.frames[-1].library_file is not None
        yield SetupProblem(advice, is_ours=not by_a_library)
    if library := re.search(r"(\S+): cannot open shared object file", failure.words):
        advice = f"The probe has no system library {library[1]}. Use --image with one that has it."
        yield SetupProblem(advice, is_ours=True)


def _programs(failure: _Failure) -> Iterator[SetupProblem]:
    could_not_start = any(f"exit status {status}" in failure.words for status in _CANNOT_START)
    no_compiler = "compiler" in failure.words and not failure.record.setup.toolchain
    if advice := toolchain_advice(failure.record, failure.text):
        yield SetupProblem(advice, is_ours=True)
    absent = [
        name
        for name in failure.missing("program")
        if failure.names(name) or (_COMPILER.fullmatch(name) and no_compiler)
    ]
    if absent or could_not_start:
        what = absent[0] if absent else "program of that name"
        yield SetupProblem(f"The probe has no {what}. Use --image with one that has it.", True)


def _container(failure: _Failure) -> Iterator[SetupProblem]:
    contained = failure.record.setup.runner == "docker"
    looked_up = failure.missing("network") and re.search(r"OSError|connect", failure.text, re.I)
    if looked_up or _NO_NETWORK.search(failure.text):
        advice = "A probe has no network. Download what the script needs, and add --include PATH."
        yield SetupProblem(advice, is_ours=True)
    if _NO_TERMINAL.search(failure.words):
        advice = "A probe has no terminal, input or display. Put the answers in the script."
        yield SetupProblem(advice, is_ours=True)
    if any(os.strerror(number) in failure.text for number in (errno.EROFS, errno.EACCES)):
        advice = "A probe can write only to its own folder and to /tmp. Change the path."
        yield SetupProblem(advice, is_ours=contained)
    if contained and "pidfd_getfd: " in failure.words:  # which real containers refuse too
        advice = "A container's processes cannot share expandable segments. Use --runner local."
        yield SetupProblem(advice, is_ours=False)
    if os.strerror(errno.ENOSPC) in failure.text or "can't start new thread" in failure.words:
        advice = "The probe ran out of room for files or threads. TORCHREPRO_MEMORY sizes its /tmp."
        yield SetupProblem(advice, is_ours=True)


def _models(failure: _Failure) -> Iterator[SetupProblem]:
    if _NO_MODEL.search(failure.text):
        yield SetupProblem("The probe lacks a model or its weights. Add --model NAME.", True)


def _inputs(failure: _Failure) -> Iterator[SetupProblem]:
    seen, words = failure.record.observation, failure.words
    in_environ = bool(failure.frames) and re.search(r"\bos(\.py|>)$", failure.frames[-1].file)
    if (words.startswith("KeyError") and in_environ) or _NO_VARIABLE.search(words):
        yield SetupProblem(
            "The script needs a variable. Add --env NAME=VALUE, or --nproc-per-node N."
        )
    elif "None" in words and (variables := failure.missing("variable")):
        yield SetupProblem(f"The script read {variables[-1]}, which is not set. Add it with --env.")
    if _NO_FILE.search(words) or any(map(failure.names, failure.missing("file"))):
        yield SetupProblem("The script needs a file that is not there. Add it with --include.")
    about_arguments = words.startswith(("IndexError", "ValueError", "AssertionError"))
    prints_usage = failure.error is None and seen.exit_code and _USAGE.search(seen.output)
    if (about_arguments and "argv" in failure.last_statement) or prints_usage:
        yield SetupProblem("The script needs arguments. Give them after `--`.")


def _source(failure: _Failure) -> Iterator[SetupProblem]:
    seen = failure.record.observation
    for file in (failure.record.setup.script.name, *seen.ran):
        module = file.removesuffix(".py")
        was_imported = any(
            frame.file == file for frame in failure.frames[1:] if frame.function == "<module>"
        )
        if module in sys.stdlib_module_names - {"test"} and (
            was_imported or f"'{module}'" in failure.words
        ):
            yield SetupProblem(f"{file} hides Python's own {module} module. Rename it.", True)
    if not failure.in_own_code:
        return
    if failure.words.startswith(("SyntaxError", "IndentationError", "TabError")):
        python = failure.record.setup.stack.python
        yield SetupProblem(
            f"The script must be valid on the stack's Python, {python}; --python chooses another.",
            True,
            is_a_mistake=_reads_all_of_python(python),
        )
    if "attempted relative import" in failure.words:
        yield SetupProblem("The script must run by itself. Import its package by name.", True)
    if failure.words.startswith(("NameError", "UnboundLocalError")):
        advice = "The script uses a name that it does not define. Add the missing line."
        needs_ipython = failure.names("get_ipython")
        yield SetupProblem(advice, is_ours=needs_ipython, is_a_mistake=not needs_ipython)


def _reads_all_of_python(version: str) -> bool:
    """Hardly any script needs grammar that came after 3.12."""
    return [*map(int, re.findall(r"\d+", version)[:2])] >= [3, 12]


_RULES: tuple[Callable[[_Failure], Iterator[SetupProblem]], ...] = (
    _gpus,
    _things_withheld,
    _own_checks,
    _packages,
    _programs,
    _models,
    _container,
    _inputs,
    _source,
)
