"""Compare virtual GPUs with a real card, on all that the host can see.

python scripts/fidelity.py record [FILE]   # on a GPU machine: the host's torch, split in two
python scripts/fidelity.py compare         # anywhere: writes docs/fidelity.md
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from torchrepro.cli.terminal import TerminalProgress
from torchrepro.evidence import failures, tracebacks
from torchrepro.evidence.records import GpuMode, Record
from torchrepro.files import write_atomically
from torchrepro.gpus.modes import GpuRequest
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.report.markdown import code, table
from torchrepro.reproducers.kinds import load_reproducer
from torchrepro.reproducers.reproducer import Invocation
from torchrepro.runners.choice import local_runner
from torchrepro.stacks.catalogue import Release, find_release
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import MATCHING_APEX
from torchrepro.stacks.store import Store
from torchrepro.verdicts.doubts import CUT_SHORT
from torchrepro.verdicts.run_doubts import doubt_about

ROOT = Path(__file__).resolve().parents[1]
FIXTURE = ROOT / "tests/fixtures/real_card.json"
PAGE = ROOT / "docs/fidelity.md"
CONFORMANCE = "scripts/conformance/conformance.py"
NUMERICS = "scripts/conformance/numerics.py"
MODELS = "scripts/conformance/models.py"
MISTAKES = "scripts/conformance/mistakes.py"
TOLERANCES = (1e-5, 5e-3)
CASES = (
    "examples/rnn_eval_crash.py",
    "examples/replica_dtype.py",
    "examples/adam_checkpoint.py",
    "labs/dp-o2/repro.py",
    "labs/gru-flatten/repro.py",
    "labs/half-misaligned/repro.py",
    "labs/lstm-o1/repro.py",
)
# Where the two cannot agree, and why.
EXPLAINED = {
    "labs/half-misaligned/repro.py": "a fault inside a kernel cannot happen on virtual GPUs",
}


def run(script: str, torch: Release | None, mode: GpuMode) -> Record:
    loaded = load_reproducer(ROOT / script, Invocation(processes=0))
    stack = StackSpec(torch, MATCHING_APEX if "apex" in loaded.imports else None)
    prober = Prober(Store.from_environment(TerminalProgress()), local_runner(), timeout=500)
    result = prober.run(Request(loaded, stack, GpuRequest(2, mode)))
    if result.record is None:
        raise SystemExit(f"{script} could not be run: {result.judgement.reason}")
    return result.record


def ending(record: Record) -> list[str]:
    raised = record.observation.exception
    if raised is None:
        return [f"exit status {record.observation.exit_code}"]
    kind, message = tracebacks.root_error(raised)
    return [kind, message.partition("\n")[0]]


def observe(torch: Release | None, mode: GpuMode) -> dict[str, list[str]]:
    """A list of observations for each conformance cell and each case."""

    def flattened(value: Any) -> list[str]:
        if isinstance(value, list):
            return [leaf for each in value for leaf in flattened(each)]
        return [str(value)]

    cells: dict[str, Any] = run(CONFORMANCE, torch, mode).observation.facts
    seen = {
        name: flattened([cell["status"], cell.get("seen", cell.get("why"))])
        for name, cell in cells.items()
        if isinstance(cell, dict)
    }
    return seen | {script: ending(run(script, torch, mode)) for script in CASES}


def answers(script: str, torch: Release | None, mode: GpuMode) -> dict[str, Any]:
    """The script's facts, which count only if every value that it read was computed."""
    record = run(script, torch, mode)
    seen, doubt = record.observation, doubt_about(record, False, among=CUT_SHORT)
    if why := doubt or (seen.exit_code != 0 and failures.ending(seen)):
        raise SystemExit(f"{script} gave no answers: {why}")
    return {name: fact for name, fact in seen.facts.items() if isinstance(fact, dict)}


def measure(torch: Release | None, mode: GpuMode) -> dict[str, Any]:
    return {
        "seen": observe(torch, mode),
        "losses": answers(MODELS, torch, mode),
        "errors": answers(MISTAKES, torch, mode),
    }


def record_card(path: Path) -> None:
    numerics = run(NUMERICS, None, "split")
    card = {
        "date": str(numerics.date.date()),
        "gpu": numerics.setup.gpu.model_dump(exclude_defaults=True),
        "versions": numerics.observation.versions,
        "numerics": numerics.observation.facts,
        **measure(None, "split"),
    }
    write_atomically(path, json.dumps(card, indent=1) + "\n")


def differences(real: list[str], virtual: list[str]) -> list[tuple[str, str]]:
    length = max(len(real), len(virtual))
    padded = ([*each, *["nothing"] * (length - len(each))] for each in (real, virtual))
    return [(a, b) for a, b in zip(*padded, strict=True) if a != b]


def loss_differences(card: dict[str, Any], virtual: dict[str, Any]) -> dict[str, list[float]]:
    """By model, the largest over the steps: in float32, and under autocast."""
    return {
        model: [
            max(abs(a - b) for a, b in zip(real[how], virtual["losses"][model][how], strict=True))
            for how in ("float32", "autocast")
        ]
        for model, real in card["losses"].items()
    }


def different_errors(card: dict[str, Any], virtual: dict[str, Any]) -> list[str]:
    return [name for name, real in card["errors"].items() if real != virtual["errors"][name]]


def page(card: dict[str, Any], virtual: dict[str, Any]) -> str:
    rows = []
    for name, real in card["seen"].items():
        different = differences(real, virtual["seen"].get(name, []))
        note = EXPLAINED.get(name, "not explained") if different else ""
        example = f"{code(different[0][0])} against {code(different[0][1])}: " if different else ""
        agreeing = len(real) - len(different)
        rows.append((code(name), f"{agreeing} of {len(real)}", example + note))
    errors = card["numerics"]
    models = [m[1] for name in errors if (m := re.fullmatch("(.*) outputs match", name))]
    numerics = [
        (
            model,
            *(
                str(errors[f"relative error of {model} {part}"])
                for part in ("outputs", "gradients")
            ),
        )
        for model in models
    ]
    losses = [
        (model, *(f"{each:.0e}" for each in worst))
        for model, worst in loss_differences(card, virtual).items()
    ]
    unlike, mistakes = different_errors(card, virtual), len(card["errors"])
    versions, gpu = card["versions"], card["gpu"]
    return f"""\
# Virtual GPUs against a real card

`python scripts/fidelity.py compare` writes this page. The real side is
`tests/fixtures/real_card.json`, recorded on {card["date"]} with the local runner in GPU mode split:
one {gpu["cards"][0]} as two devices, driver {gpu["driver"]}, torch {versions["torch"]},
cuDNN {versions["cudnn"]}. The virtual side is the same release with the local runner. The tests
repeat the comparison. No other release has been compared.

## Values

`{MODELS}` trains each model for five steps, with TF32 off and gradients clipped;
under autocast it uses a GradScaler. Each figure is the largest difference between the card's loss
and the virtual GPU's. The tests allow {TOLERANCES[0]:.0e} and {TOLERANCES[1]:.0e}.

{table(("Model", "float32", "autocast"), losses)}

## Errors

Of the {mistakes} mistakes in `{MISTAKES}`, {mistakes - len(unlike)} raise
the same type and the same message on both sides. Different: {", ".join(unlike) or "none"}.

## Layouts and the labs' scripts

An observation is a tensor's device, dtype, shape, strides, storage offset and address mod 256;
or an RNN's weight offsets; or a status, an exception's type, or its message.

{table(("Cell or script", "Observations that agree", "First difference, real first"), rows)}

## DataParallel on the split card

Against the plain module on the same card, in fp32 with TF32 off. Each figure is the largest
difference over the largest value.

{table(("Model", "Outputs", "Gradients"), numerics)}
"""


def compared_page() -> str:
    card = json.loads(FIXTURE.read_bytes())
    return page(card, measure(find_release(card["versions"]["torch"]), "virtual"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("file", nargs="?", type=Path, default=FIXTURE)
    options = parser.parse_args()
    if options.action == "record":
        record_card(options.file)
    else:
        write_atomically(PAGE, compared_page())


if __name__ == "__main__":
    main()
