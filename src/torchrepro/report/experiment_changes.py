"""What each of a lab's experiments changes, as code that a reader can check and copy."""

import difflib
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchrepro.labs.findings import Finding
from torchrepro.probing.request import Request
from torchrepro.stacks.stack import MATCHING_APEX
from torchrepro.verdicts.symptoms import watch

_CONTEXT = 2  # lines


@dataclass(frozen=True)
class ExperimentChange:
    id: str
    base: str  # the script that it is a change to; empty for the reported one
    flags: str
    diff: str
    script: str  # whole, where it is another file and this experiment is the first to use it


def changes_of(reported: Finding, experiments: Sequence[Finding]) -> dict[str, ExperimentChange]:
    """By id. The `experiments` are in the order in which the page shows them."""
    first = reported.diagnosis.request
    shown, changes = {first.script.name: first.script.text}, {}
    for finding in experiments:
        request = finding.diagnosis.request
        script, name = request.script, request.script.name
        is_new = name not in shown
        shown.setdefault(name, script.text)
        base = name if name != first.script.name else ""
        flags, diff = " ".join(_flags(first, request)), _diff(shown[name], script.text)
        if flags or diff or base:
            id_ = finding.experiment.id
            changes[id_] = ExperimentChange(id_, base, flags, diff, script.text if is_new else "")
    return changes


def _diff(before: str, after: str) -> str:
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=_CONTEXT, lineterm="")
    return "\n".join([*lines][2:])


def _flags(first: Request, request: Request) -> Iterator[str]:
    """Those in which its set-up differs from the reported one."""
    before, after = _set_up(first), _set_up(request)
    yield from (each for each in after if each not in before)
    if request.script.args != first.script.args:
        yield f"-- {shlex.join(request.script.published_args)}".strip()


def _set_up(request: Request) -> list[str]:
    stack, gpus, script = request.stack, request.gpus, request.script
    variables = (
        f"{name}={script.without_secrets(v)}"
        for name, v in script.env.items()
        if name != watch.VARIABLE
    )
    return [
        f"--torch {stack.title}",
        *([f"--python {stack.python}"] if stack.python else ()),
        *([f"--apex {stack.apex}"] if stack.apex not in (None, MATCHING_APEX) else ()),
        *(f"--with {shlex.quote(each)}" for each in stack.extras),
        f"--gpus {gpus.count}",
        f"--address-order {gpus.order}",
        *(f"--env {shlex.quote(each)}" for each in variables),
    ]
