"""How a script is meant to be started: by the command that its comments quote, or by its code."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

_COMMAND = re.compile(
    r"(?P<variables>(?:\b[A-Z][A-Z0-9_]*=\S+ +)*)"
    r"(?P<program>\btorchrun|\bpython[\d.]* -m torch\.distributed\.(?:run|launch)|\bpython[\d.]*)"
    r"(?P<options>(?: ++\S++)*?)(?: ++(?P<script>\S+\.py)\b(?P<arguments>.*)| *)$",
    re.MULTILINE,
)
_LONGEST_COMMAND = 1000  # characters
_MOST_COMMANDS = 100
_PLACEHOLDER = re.compile(r"[<>\[\]${}|()`]|path/to|\.\.\.")
_RANK = "(?:LOCAL_RANK|RANK|WORLD_SIZE)"
_STARTS_ITS_OWN = re.compile(r"\bspawn\(|start_processes\(|\bProcess\(|one_process_per_gpu|Popen\(")
_SETS_ITS_RANK = re.compile(
    r"(\['|setdefault\(')(LOCAL_)?RANK('\] = |', )|torch\.distributed\.(run|launch)"
)
_HAS_AN_ADDRESS = re.compile(r"MASTER_ADDR('\] = |', |': |=)|(tcp|file)://|store=|'fake'")
_ALSO_RUNS_ALONE = re.compile(
    rf"'{_RANK}' (not )?in (os\.)?environ|\bif .*(environ\.get|getenv)\('{_RANK}'"
    rf"|(environ\.get|getenv)\('{_RANK}', '?-1'?\)+ (!=|==|>=?)"
    r"|rank (!=|==|>) -1|(?i:world_size) > 1"
)


@dataclass(frozen=True)
class Launch:
    processes: int | None  # None for one on each GPU
    by_argument: bool = False  # ranks are told theirs by --local_rank, as the old launcher does


@dataclass(frozen=True)
class Command:
    launch: Launch | None = None
    variables: tuple[str, ...] = ()  # NAME=VALUE
    arguments: tuple[str, ...] = ()


def quoted_command(name: str, text: str, code: str, *, prefers_alone: bool = False) -> Command:
    """`code` is the `text` without its comments. Of several commands, a launcher's is taken.

    With `prefers_alone`, none is taken if they show that the script also runs without one.
    """
    joined = re.sub(r"\\\n[ \t#]*", " ", text)
    lines = dict.fromkeys(each for each in joined.split("\n") if len(each) <= _LONGEST_COMMAND)
    found = filter(None, map(_COMMAND.search, lines))
    useful = (each for each in found if "torch" in each["program"] or name in each[0])
    quoted = [each for each in islice(useful, _MOST_COMMANDS) if each[0][:40] not in code]
    plain = [
        line
        for line in quoted
        if "torch" not in line["program"] and (line["script"] or "").rpartition("/")[2] == name
    ]
    if prefers_alone and plain and plain != quoted and _ALSO_RUNS_ALONE.search(code):
        return Command()
    for line in quoted:
        is_launcher = "torch" in line["program"]
        if is_launcher and (line["script"] or "--nproc" in line["options"]):
            count = re.search(r"--nproc[-_]per[-_]node[= ]+(\S+)", line["options"])
            processes = 1 if not count else min(int(count[1]), 8) if count[1].isdecimal() else None
            is_old = line["program"].endswith("launch") and not re.search("use.env", line[0])
            return _command(line, Launch(processes, is_old))
    # Two commands tend to show a case that fails and one that does not.
    return _command(plain[0], None) if len(plain) == 1 else Command()


def takes_its_rank_as_an_argument(code: str) -> bool:
    return bool(re.search(r"add_argument\('--local[-_]rank'", code)) and "LOCAL_RANK" not in code


def launch_needed_by(code: str) -> Launch | None:
    """For a script that cannot run without what a launcher sets."""
    if _SETS_ITS_RANK.search(code) or _ALSO_RUNS_ALONE.search(code):
        return None
    starts_a_group = re.search(r"init_(process_group|device_mesh)\(", code)
    needs_an_address = starts_a_group and not _HAS_AN_ADDRESS.search(code)
    if _STARTS_ITS_OWN.search(code) or re.search(r"init_process_group\(.*world_size=1\b", code):
        return Launch(1) if needs_an_address else None
    if needs_an_address or re.search(rf"environ\['{_RANK}'\](?! = )", code):
        return Launch(None, takes_its_rank_as_an_argument(code))
    return None


def _command(line: re.Match[str], launch: Launch | None) -> Command:
    arguments: list[str] = []
    with suppress(ValueError):
        arguments = shlex.split((line["arguments"] or "").removesuffix('"""'), comments=True)
    # Prose or a placeholder may follow the script's name.
    is_usable = arguments and arguments[0].startswith("-") and not _PLACEHOLDER.search(line[0])
    variables = [each for each in line["variables"].split() if not _PLACEHOLDER.search(each)]
    unquoted = tuple(re.sub("['\"]", "", each) for each in variables)
    return Command(launch, unquoted, tuple(arguments) if is_usable else ())
