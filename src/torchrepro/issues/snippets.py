"""One block of a report, taken apart into Python, shell commands and what they printed."""

import ast
import builtins
import re
import shlex
import textwrap
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from torchrepro.issues.statements import (
    acts,
    end_of_brackets,
    end_of_statement,
    is_code,
    looks_like_code,
)
from torchrepro.source.names import bound_names, used_names
from torchrepro.source.pasted import wrap_expression
from torchrepro.source.syntax import parsed, syntax_tree, text_of, tree_of

_OTHER_LANGUAGES = re.compile(r"c|cc|cpp|c\+\+|cuda|cmake|diff|patch|java|json|toml|dockerfile")
_PROMPT = re.compile(r"^ *(?:>>>|In ?\[[\d ]*\]:|\(Pdb\)|ipdb>) ?")
_MORE = re.compile(r"^ *\.\.\.:?(?: |$)")
_ANSWER = re.compile(r"Out ?\[\d*\]: ?")
_SHELL_PROMPT = re.compile(r"(?:\(\S+\) )?(?:\[?[\w.-]+@[^$#%]{1,120}[$#%]|[~/]\S* ?\$|[$%❯➜]) +|!")  # noqa: RUF001
_PROGRAM = re.compile(
    r"(?:export +)?(?:[A-Z][A-Z0-9_]*=\S+ +)*(?:python[\d.]*|ipython|torchrun|pytest|pip3?|uv"
    r"|conda|git|wget|curl|cd|cat|docker|sudo|apt|apt-get|source|bash|gdb|rm|mkdir|touch)"
    r"(?: +(?![-+*]?= |[=(])|$)|export [A-Z]"
)
_RUNS_PYTHON = re.compile(r"(?:\w+=\S+ +)*(?:time +)?(?:python[\d.]*|torchrun|pytest) +\S")
_MAGIC = re.compile(r"([ \t]*)(?:(%%?)([a-z]\w+)((?: +-[nr] ?\d+)*) *(.*)|!(?!=)([a-z].*))")
_FAILURE_BEGINS = re.compile(
    r"(\[rank\d+\]: ?)?(Traceback \(most|[\w.]*(Error|Exception)(: | +Traceback)| *File \")|-{20}"
)
_IN_PRINTED_VALUES = {"torch", "np", "numpy"}
_TEXT_BEGINS = re.compile("[rR]?(\"{3}|'{3})")
_A_SLIP = re.compile(r"^(NameError|SyntaxError|IndentationError)\b", re.MULTILINE)
_NOT_A_STEP = re.compile(r"(exit|quit)(\(\))?|help\(.*\)|.*\?|(print\()?\w+\.__version__\)?")
_MOST_STRAY_LINES = 100  # of output between statements; after more, code must look like code
_CURLY_QUOTES = str.maketrans("“”‘’", "\"\"''")  # noqa: RUF001


@dataclass
class Snippet:
    statements: list[str] = field(default_factory=list)
    printed: list[str] = field(default_factory=list)  # lines
    commands: list[str] = field(default_factory=list)  # these are read, and never run
    broken: str = ""  # a line that was meant as Python and is not
    is_session: bool = False

    @cached_property
    def code(self) -> str:
        text = "\n".join(self.statements).strip("\n")
        return text + "\n" if is_code(text) or (self.is_session and text) else ""

    @property
    def output(self) -> str:
        return "\n".join(self.printed).strip("\n")


def dissect(text: str, language: str) -> Snippet:
    snippet = Snippet()
    if _OTHER_LANGUAGES.fullmatch(language) and not re.search(r"^import torch", text, re.M):
        return Snippet(printed=text.split("\n"))
    text = text if parsed(text) else _aligned(text)
    lines = text.split("\n")
    labelled = bool(re.match("i?py", language)) or any(map(looks_like_code, lines))
    # `In [1]: x = 2` is valid Python too.
    is_a_session = any(_PROMPT.match(lines[node.lineno - 1]) for node in tree_of(text).body)
    if labelled and parsed(text) and not is_a_session:
        found = _of_valid_python(text)
        return found if found.code or found.commands else Snippet(printed=lines)
    typed = [index for index, line in enumerate(lines) if _is_typed(line)]
    _read_script(lines[: typed[0]] if typed else lines, snippet, labelled)
    if typed:
        # What came first without a prompt and is no code is a banner.
        snippet.printed, snippet.broken, snippet.is_session = [], "", True
        _read_session(lines[typed[0] :], snippet)
    return snippet


def printing(statement: str) -> str:
    """A statement that ends in an expression, with that value printed as a session shows it."""
    lines = statement.encode(errors="replace").split(b"\n")
    for last in [each for each in tree_of(statement).body if not _is_text(each)][-1:]:
        is_a_tuple = isinstance(getattr(last, "value", None), ast.Tuple)
        wrap_expression(lines, last, "print(repr(" + "(" * is_a_tuple, "))" + ")" * is_a_tuple)
    return b"\n".join(lines).decode()


def _of_valid_python(text: str) -> Snippet:
    """It stays as it is, but for whole lines that are a pasted value or a shell command."""
    snippet, lines, tree = Snippet(), text.split("\n"), tree_of(text)
    known, has_shown = (bound_names(tree) | {*dir(builtins)}) - _IN_PRINTED_VALUES, False
    starts = Counter(node.lineno for node in tree.body)
    ends, taken = Counter(node.end_lineno for node in tree.body), 0
    for node in tree.body:
        own = lines[node.lineno - 1 : node.end_lineno]
        is_alone = not node.col_offset and starts[node.lineno] == ends[node.end_lineno] == 1
        program = isinstance(node, ast.Expr) and _PROGRAM.match(own[0])
        is_command = bool(program) and own[0].split()[0] not in known
        if _is_text(node) and _TEXT_BEGINS.match(own[0]):  # people paste output in it
            snippet.printed += own
            continue
        is_output = has_shown and not acts(node, True) and not _is_meant(node, own[0], known)
        if not is_alone or not (is_command or is_output or _FAILURE_BEGINS.match(own[0])):
            has_shown = has_shown or any(isinstance(each, ast.Expr) for each in ast.walk(node))
            continue
        snippet.statements += lines[taken : node.lineno - 1]
        (snippet.commands if is_command else snippet.printed).extend(own)
        taken = node.end_lineno or node.lineno
    snippet.statements += lines[taken:]
    return snippet


def _is_text(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and bool(text_of(node.value))


def _is_meant(node: ast.stmt, line: str, known: set[str]) -> bool:
    """As code, though it does nothing that shows: an ellipsis, a sum, or a use of its own names."""
    used, value = used_names(node) - _IN_PRINTED_VALUES, getattr(node, "value", None)
    is_a_sum = isinstance(value, ast.BinOp) and not line.rstrip(")").endswith("j")
    return line.startswith("...") or is_a_sum or (bool(used) and used <= known)


def _is_surely_code(line: str) -> bool:
    return looks_like_code(line) or ("(" in line and is_code(line, labelled=False))


def _aligned(text: str) -> str:
    """A paste often loses the indentation of its first line only, or gains curly quotes."""
    text = textwrap.dedent(text.expandtabs(4) if re.search(r"(?m)^ ++\S", text) else text)
    first, _, rest = text.strip("\n").partition("\n")
    mended = (
        f"{first.strip()}\n{rest}",
        f"{first.strip()}\n{textwrap.dedent(rest)}",
        text.translate(_CURLY_QUOTES),
    )
    return next((each for each in (text, *mended) if parsed(each)), text)


def _is_typed(line: str) -> bool:
    """Some people mark output with `>>>`."""
    if not (prompt := _PROMPT.match(line)):
        return False
    rest = line[prompt.end() :].strip()
    return is_code(rest) or looks_like_code(rest) or rest.startswith(("@", "%time", "try:"))


def _read_script(lines: Sequence[str], snippet: Snippet, labelled: bool) -> None:
    lines = [_without_magic(line, snippet) for line in lines]
    index, only_output, terminator, doubtful = 0, False, None, ""
    while index < len(lines):
        line, end = lines[index], index + 1
        prompt = _SHELL_PROMPT.match(line)
        if line.strip() == terminator:
            only_output = True
        elif prompt or (_PROGRAM.match(line) and not only_output):
            command, end = _command_at(lines, index, prompt.end() if prompt else 0)
            _read_command(command, snippet)
            document = re.search(r"<<-? *['\"]?(\w+)", command)
            terminator = document[1] if document else None
            only_output = bool(_RUNS_PYTHON.match(command)) and not document
        elif only_output or _FAILURE_BEGINS.match(line):
            only_output = True
            snippet.printed.append(line)
        elif len(snippet.printed) > _MOST_STRAY_LINES and not _is_surely_code(line):
            snippet.printed.append(line)
        elif not line.strip() or line.lstrip().startswith("#") or line.strip() == "...":
            snippet.statements.append(line)
        else:
            end = end_of_statement(lines, index)
            if not parsed("\n".join(lines[index:end])):  # its output may be indented under it
                closed = end_of_brackets(lines, index)
                end = closed if is_code("\n".join(lines[index:closed]), labelled=labelled) else end
            text = "\n".join(lines[index:end])
            if is_code(text, labelled=labelled) or _is_a_bare_name(text, snippet):
                snippet.statements.append(text)
                snippet.broken = snippet.broken or doubtful
            elif looks_like_code(line):
                snippet.broken, only_output = snippet.broken or _faulty_line(text), True
            else:
                doubtful = doubtful or (_faulty_line(text) if looks_like_code(line.strip()) else "")
                snippet.printed += [_PROMPT.sub("", each, count=1) for each in lines[index:end]]
        index = end


def _is_a_bare_name(text: str, snippet: Snippet) -> bool:
    """A notebook's way to show a variable."""
    name = text.partition("#")[0].strip()
    recent = snippet.statements[-50:]
    return name.isidentifier() and any(re.match(rf"{name} *=", each) for each in recent)


def _faulty_line(text: str) -> str:
    try:
        syntax_tree(text)
    except SyntaxError as error:
        return (error.text or text).strip().partition("\n")[0]
    except (ValueError, RecursionError, MemoryError):
        return text.partition("\n")[0]
    return ""


def _without_magic(line: str, snippet: Snippet) -> str:
    if not (magic := _MAGIC.fullmatch(line)):
        return line
    indent, marks, name, _, rest, shell = magic.groups()
    if name in ("time", "timeit") and rest:
        return indent + rest
    if indent and not shell:  # the remainder operator, on a continued line
        return line
    if shell or name in ("pip", "env"):
        snippet.commands.append(shell or f"{'pip' if name == 'pip' else 'export'} {rest}")
    return f"# {rest}" if marks and name == "writefile" else indent + "pass" * bool(indent)


def _command_at(lines: Sequence[str], index: int, column: int) -> tuple[str, int]:
    """With the lines that a backslash or an open quote joins to it."""
    command = lines[index][column:]
    for end in range(index + 1, min(len(lines), index + 300)):
        if command.endswith("\\"):
            command = f"{command[:-1]} {lines[end].strip()}"
        elif " -c " in command and _words(command) is None:
            command = f"{command}\n{lines[end]}"
        else:
            return command, end
    return command, min(len(lines), index + 300)


def _words(command: str) -> list[str] | None:
    with suppress(ValueError):
        return shlex.split(command)
    return None


def _read_command(command: str, snippet: Snippet) -> None:
    """The Python of `python -c` is the report's code like any other."""
    words = _words(command) or []
    if _RUNS_PYTHON.match(command) and "-c" in words[:-1]:
        code = textwrap.dedent(words[words.index("-c") + 1]).strip()
        if (tree := parsed(code)) and not re.search(r"__version__|collect_env", code):
            one_each = [ast.get_source_segment(code, node) or "" for node in tree.body]
            snippet.statements += [code] if "\n" in code else one_each
            snippet.commands.append(shlex.join([*words[: words.index("-c")], "bug.py"]))
            return
    if shown := re.match(r"cat +>? *(\w+\.py)", command):
        snippet.statements.append(f"# {shown[1]}")
    snippet.commands.append(command)


def _read_session(lines: Sequence[str], snippet: Snippet) -> None:
    starts = [index for index, line in enumerate(lines) if _PROMPT.match(line)]
    pending = ""  # some people put `>>>` before each line of a block
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        typed = [_without_magic(_PROMPT.sub("", lines[start], count=1), snippet)]
        rest = list(lines[start + 1 : end])
        while rest and _MORE.match(rest[0]):
            typed.append(_MORE.sub("", rest.pop(0), count=1))
        if len(typed) == 1 and typed[0].strip() and not parsed(typed[0]):
            length = end_of_statement([*typed, *rest], 0) - 1
            typed, rest = [*typed, *rest[:length]], rest[length:]
        statement = "\n".join(typed).rstrip()
        answer = "\n".join(_ANSWER.sub("", line, count=1) for line in rest).strip("\n")
        joined = "\n".join([*snippet.statements[-1:], statement])
        if pending or (statement[:1].isspace() and parsed(joined)):
            statement = f"{pending or snippet.statements.pop()}\n{statement}"
        statement, pending = textwrap.dedent(statement), ""
        if _A_SLIP.search(answer) and end < len(lines):
            continue  # the author typed it again
        if _NOT_A_STEP.fullmatch(statement) or not statement:
            continue
        if not parsed(statement) and not answer and end < len(lines):
            pending = statement
        elif not parsed(statement):
            snippet.broken = snippet.broken or _faulty_line(statement)
        else:
            failed = any(map(_FAILURE_BEGINS.match, answer.split("\n")))
            is_shown = answer.strip() and not failed and "Warning: " not in answer
            is_shown = is_shown or "Warning: " in answer.rpartition("\n\n")[0]
            is_shown = is_shown or "in __repr__" in answer
            snippet.statements.append(printing(statement) if is_shown else statement)
            snippet.printed += answer.split("\n") if answer else []
