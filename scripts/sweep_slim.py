"""Compare each release's slim stack with its lean one, and keep the outcome for the manual.

    python scripts/sweep_slim.py [VERSION ...]

It fails if a cell differs and would not have been run again on the lean stack.
"""

import argparse
import json
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import sweep

from torchrepro.cli.terminal import TerminalProgress
from torchrepro.evidence.failures import ending
from torchrepro.files import locked, write_atomically
from torchrepro.probing.executors.this_machine import perform_on
from torchrepro.probing.least_stack import parts_missed_in, parts_named_in
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.reproducers.kinds import load_reproducer
from torchrepro.reproducers.reproducer import Invocation
from torchrepro.runners.choice import docker_runner
from torchrepro.stacks.catalogue import find_release, locked_for_controls, releases_between
from torchrepro.stacks.parts import NO_PARTS, Parts
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import resolve
from torchrepro.stacks.store import Store

SCRIPT = Path(__file__).parent / "conformance/without_cuda.py"
_FIRST_NEAR_CUDA = "x.cuda()"


def cells_on(prober: Prober, spec: StackSpec, lacks: Parts) -> dict[str, str]:
    store = prober.store
    stack = resolve(spec, store)
    assert stack.variants
    stack = replace(stack, sites=(stack.variants.without(lacks),), lacks=lacks)
    script = load_reproducer(SCRIPT, Invocation(processes=0))
    with store.scratch() as kept:
        probe = replace(prober.plan(Request(script, spec)), keep_in=kept, toolchain=None)
        probe = replace(probe, witnessed=False)
        record = perform_on(store, prober.runner, probe, lambda: None, lambda: None, stack)
        for file in kept.rglob("cells.json"):
            return dict(json.loads(file.read_bytes()))
    return {"the script": f"{ending(record.observation)} {record.observation.output[-500:]}"}


def compare(prober: Prober, spec: StackSpec, optional: Parts) -> dict[str, Any]:
    slim, lean = (cells_on(prober, spec, lacks) for lacks in (optional, NO_PARTS))
    cells = {**lean, **slim}
    differing = [code for code in cells if slim.get(code) != lean.get(code)]

    def is_run_again(code: str) -> bool:
        if code not in slim:  # an op, for which torch's error is known
            return code.startswith("torch.ops.")
        asked = slim[code].startswith("wants ")
        return asked or bool(optional & (parts_named_in(code) | parts_missed_in(slim[code])))

    silent = [code for code in differing if not is_run_again(code)]
    silent = ["the script"] if "the script" in cells else silent
    for code in silent:
        said = (f"{each.get(code)!s:.600}" for each in (slim, lean))
        prober.progress.note(f"{spec.title}, {code}: " + "\n  and not ".join(said))
    for code in (each for each in takewhile(_FIRST_NEAR_CUDA.__ne__, slim) if each in differing):
        prober.progress.note(f"{spec.title}, {code} is on the CPU, and gave {slim.get(code)}")
    return {
        "agree": len(cells) - len(differing),
        "run again": len(differing) - len(silent),
        "differ": silent,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="*", help="by default, all that have a slim stack")
    named = [*map(find_release, parser.parse_args().versions)]
    store = Store.from_environment(TerminalProgress())
    prober, failed = Prober(store, docker_runner(store)), False
    specs = [*map(StackSpec, releases_between(None, None))]
    specs += [StackSpec(release, python=python) for release, python in locked_for_controls()]
    for spec in (each for each in specs if not named or each.torch in named):
        variants = resolve(spec, store).variants
        if variants and "cuda" in variants.optional:
            outcome = compare(prober, spec, variants.optional)
            name = f"{spec.title}+py{spec.python}" if spec.python else spec.title
            store.progress.note(f"{name}: {outcome}")
            keep(name, outcome)
            failed |= bool(outcome["differ"])
    raise SystemExit(failed)


def keep(version: str, outcome: object) -> None:
    with locked(sweep.SLIM_RESULTS.parent):
        results = json.loads(sweep.SLIM_RESULTS.read_bytes()) | {version: outcome}
        sweep.write_results(sweep.SLIM_RESULTS, results)
        write_atomically(sweep.PAGE, sweep.page(json.loads(sweep.RESULTS.read_bytes())))


if __name__ == "__main__":
    main()
