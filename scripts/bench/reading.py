"""Whether reading a report, redacting output and copying files take time in step with the size."""

import gc
import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from timing import Row

from torchrepro.errors import UsageError
from torchrepro.evidence.records import GpuInfo, Limits, StackInfo
from torchrepro.issues.origin import IssueText
from torchrepro.issues.reproducer import reproducer_of
from torchrepro.issues.understanding import understand
from torchrepro.probing.probe import Probe
from torchrepro.probing.replies import observation_from
from torchrepro.reproducers.kinds import load_reproducer
from torchrepro.reproducers.reproducer import Invocation
from torchrepro.stacks.spec import StackSpec

SIZE = 49_000  # characters; and ten times that, which is nearly the most that a report may have
ROUNDS = 7
TARGET = 12
CODE = "import torch\nx = torch.zeros(3)\nx.view(2)\n"
REPORT = (
    f"On PyTorch 1.4.0:\n\n```python\n{CODE}```\n\n```\nRuntimeError: shape is invalid\n```\n\n"
)
# What comes before, what is repeated, and what follows.
REPORTS = {
    "paragraphs that name releases": (REPORT, "It works on 1.2.0 but fails on 1.4.0.\n\n", ""),
    "blank lines after `<pre>`": (REPORT + "<pre>", "\n", "x"),
    "one line of spaces": (REPORT + "```\na", " ", "b\n```"),
    "escaped JSON in an open string": (REPORT + '```\nmsg="', '{\\"name\\": \\"add\\"}, ', "\n```"),
    "a comment of commands": (f"```python\n{CODE}# ", "python ", "\n```"),
    "a long log": (f"```\n{CODE}\n", "Epoch 1 loss 0.1\n", "RuntimeError: no\n```"),
    "blocks of output": (REPORT, "```\nloss 0.1\n```\n\n", ""),
    "a script of long lines": (f"```python\n{CODE}", f"x = len('{'y' * 170}')\n", "```"),
}
OUTPUTS = {"slashes": "/-", "folders of packages": "/a/site-packages", "addresses": "://a:b?key="}
_unseen = count()  # the parser remembers what it has read


def reading(before: str, repeated: str, after: str, size: int) -> None:
    text = before + repeated * (size // len(repeated)) + after
    text = text.replace("zeros(3)", f"zeros({next(_unseen)})")
    with suppress(UsageError):
        reproducer_of(understand(IssueText("report", text)).candidates[0], Invocation())


def redacting(probe: Probe, repeated: str, size: int) -> None:
    output = (
        f"{next(_unseen)} {repeated * (size // len(repeated))} /a/site-packages/ /lib/python3.7/"
    )
    reply = {"exit_code": 0, "signal": None, "timed_out": False, "out_of_memory": False}
    texts = {"output": output, "ending": "", "events": "", "trace": ""}
    whole = {**reply, **texts, "omitted_bytes": 0, "seconds": 1}
    observation_from(json.dumps(whole).encode(), probe, {})


def including(script: Path, size: int) -> None:
    load_reproducer(script, Invocation(include=[Path(f"files-{size}")], cwd=script.parent))


def compared(what: str, work: Callable[[int], None], size: int = SIZE) -> Row:
    """The quickest of each size, since the machine's noise only adds time."""

    def seconds(size: int) -> float:
        gc.collect()
        start = time.perf_counter()
        work(size)
        return time.perf_counter() - start

    taken = [(seconds(size), seconds(10 * size)) for _ in range(ROUNDS)]
    small, large = map(min, zip(*taken, strict=True))
    measured = f"{large:.3f} s against {small:.3f} s: {large / small:.1f} times"
    return Row(
        f"{what}, for ten times the input",
        measured,
        f"at most {TARGET} times",
        large <= TARGET * small,
    )


def measure(work: Path, script: Path, match: str) -> Iterator[Row]:
    gc.set_threshold(500_000)  # as the command does
    for name, shape in REPORTS.items():
        yield compared(f"Reading {name}", partial(reading, *shape))
    (script := work / "reading" / "script.py").parent.mkdir()
    script.write_text(CODE)
    stack = StackInfo(origin="host", torch="1.4.0", python="3.7.12", lock="")
    loaded = load_reproducer(script, Invocation())
    probe = Probe(loaded, stack, GpuInfo(mode="none"), "local", Limits(seconds=1), StackSpec(None))
    for name, repeated in OUTPUTS.items():
        yield compared(f"Redacting a line of {name}", partial(redacting, probe, repeated))
    for size in (2000, 20_000):
        (folder := script.with_name(f"files-{size}")).mkdir()
        for number in range(size):
            (folder / f"{number}.txt").write_text("1")
    yield compared("`--include` of 2,000 files", partial(including, script), 2000)
