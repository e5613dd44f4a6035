"""Results and errors, as text or as JSON."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from torchrepro.errors import UsageError
from torchrepro.text import printable

if TYPE_CHECKING:
    from torchrepro.api._results import Answer


def answer(result: "Answer", as_json: bool) -> NoReturn:
    """The result goes to stdout; with --json its wording joins the progress on stderr."""
    print(printable(result.summary), file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(result.to_json()))
    sys.exit(result.exit_code)


def printer(as_json: bool, paste: bool) -> Callable[["Answer"], NoReturn]:
    """To be called before the work, so that flags which clash cost no run."""
    if as_json and paste:
        raise UsageError("--json and --paste both print to stdout. Give one.")
    return _paste if paste else partial(answer, as_json=as_json)


def pasted(report: Path) -> str:
    from torchrepro.report.markdown import for_pasting

    if not report.is_file():
        raise UsageError(f"There is no report {report}. Give the path that its command printed.")
    return for_pasting(printable(report.read_text(encoding="utf-8", errors="replace")))


def _paste(result: "Answer") -> NoReturn:
    print(printable(result.summary), file=sys.stderr)
    print(pasted(result.report) if result.report else "", end="")
    sys.exit(result.exit_code)


def fail(message: str, exit_code: int, *, shown: bool = False) -> NoReturn:
    if not shown:
        print(f"torchrepro: {printable(message)}", file=sys.stderr)
    # The flags may not have been parsed, and what follows `--` is the script's.
    words = [*sys.argv[1:], "--"]
    if "--json" in words[: words.index("--")]:
        print(json.dumps({"schema": 1, "error": message, "exit_code": exit_code}))
    sys.exit(exit_code)
