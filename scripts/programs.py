"""Compare whole CUDA programs on a virtual GPU with their answers on a real card.

python scripts/programs.py record [FILE]      # on a GPU machine, with this Python's torch
python scripts/programs.py compare [NAME ...] # anywhere: writes docs/programs.md
"""

import argparse
import ast
import datetime
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torchrepro.api import RunResult, run
from torchrepro.files import write_atomically
from torchrepro.gpus.cards import chosen_cards
from torchrepro.native import GPU_LAYER
from torchrepro.report.markdown import code, table
from torchrepro.resources import INSIDE

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "scripts/conformance"
FIXTURE = ROOT / "tests/fixtures/card_programs.json"
RESULTS = FOLDER / "programs.json"
PAGE = ROOT / "docs/programs.md"
PROGRAMS = {
    path.stem: path
    for kind in ("programs", "graph_mistakes")
    for path in sorted(FOLDER.glob(f"{kind}/*.py"))
}
CAPTURES = ("capture_rules", "capture_first_uses")
PACKAGES = (
    *("accelerate", "botorch", "e3nn", "einops", "gpytorch", "lightning", "peft", "safetensors"),
    *("timm", "torch-geometric", "torchaudio", "torchdiffeq", "torchmetrics", "torchvision"),
    "transformers",
)
TOLERANCE = 1e-3  # relative, or absolute near zero
_ERROR = re.compile(r"^(?:\w+\.)*(\w+Error: .*)", re.MULTILINE)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


def answer(stdout: str, error: str) -> str:
    """The first line of the error, or else the line of results."""
    results = (line for line in stdout.splitlines() if line.startswith("RESULT"))
    return error.partition("\n")[0].partition(" Stack trace:")[0] or next(results, "")


def agree(real: str, virtual: str) -> bool:
    pairs = zip(_NUMBER.findall(real), _NUMBER.findall(virtual), strict=False)
    return _NUMBER.split(real) == _NUMBER.split(virtual) and all(
        math.isclose(float(a), float(b), rel_tol=TOLERANCE, abs_tol=TOLERANCE) for a, b in pairs
    )


def probe(script: Path, **options: Any) -> RunResult:
    with tempfile.TemporaryDirectory() as out:
        return run(script, gpus=1, timeout=900, out=Path(out), **options)


def on_the_card(script: Path) -> Any:
    """By the machine's own Python, with nothing of torchrepro in the process."""
    env = os.environ | {"PYTHONPATH": str(INSIDE)}  # for labtools
    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)
    if script.stem in CAPTURES:
        facts = (line[5:] for line in done.stdout.splitlines() if line.startswith("FACT "))
        return {name: case for each in map(json.loads, facts) for name, case in each.items()}
    errors = _ERROR.findall(done.stderr) if done.returncode else []
    return answer(done.stdout, errors[-1] if errors else "")


def record_card(path: Path) -> None:
    scripts = PROGRAMS | {name: FOLDER / f"{name}.py" for name in CAPTURES}
    with ThreadPoolExecutor(8) as pool:
        results = dict(zip(scripts, pool.map(on_the_card, scripts.values()), strict=True))
    card = chosen_cards(None)[0]
    recorded = {
        "date": str(datetime.date.today()),
        "card": {"name": card.name, "capability": card.capability, "driver": card.driver},
        "torch": version("torch"),
        "packages": [f"{name}=={version(name)}" for name in PACKAGES],
        "answers": {name: results[name] for name in PROGRAMS},
        **{name: results[name] for name in CAPTURES},
    }
    text = re.sub(r"\n {3,}", " ", json.dumps(recorded, indent=1)).replace("\n  }", " }")
    write_atomically(path, text + "\n")


def compared(name: str, card: dict[str, Any], **options: Any) -> dict[str, str]:
    """A program that failed on the card is given that error as its bug."""
    real = card["answers"][name]
    bug = {} if real.startswith("RESULT") else {"match": re.escape(real.partition(": ")[2])}
    result = probe(PROGRAMS[name], gpu="virtual", **bug, **options)
    error = result.exception
    virtual = answer(result.stdout, f"{error.type}: {error.message}" if error else "")
    if result.verdict == "inconclusive":
        outcome = "inconclusive" + ", with the card's answer" * agree(real, virtual)
        return {"outcome": outcome, "words": result.reason}
    return {"outcome": "agrees" if agree(real, virtual) else "differs", "words": virtual}


def page(card: dict[str, Any], results: dict[str, dict[str, str]]) -> str:
    def rows(kind: str) -> str:
        names = [name for name, path in PROGRAMS.items() if path.parent.name == kind]
        cells = [(code(name), _purpose(name), results[name]["outcome"]) for name in names]
        return table(("Script", "What it does", "Outcome"), cells)

    counts = Counter(each["outcome"].partition(",")[0] for each in results.values())
    others = "".join(
        f"- {code(name)}: {code(each['words'])}\n"
        for name, each in results.items()
        if each["outcome"] != "agrees"
    )
    layers = " and ".join(sorted({code(each["layer"]) for each in results.values()}))
    agreeing, undecided, differing = (counts[e] for e in ("agrees", "inconclusive", "differs"))
    gpu = card["card"]
    return f"""\
# Whole programs on a virtual GPU and on a card

`python scripts/programs.py compare` writes this page. Of {len(results)} scripts, {agreeing} agree
with the card, {undecided} are inconclusive and {differing} differ. A model wrote them without
reading torchrepro, before any of them was run, but the faults that they showed have been mended, so
this is no score on unseen programs. They are in `scripts/conformance/programs` and
`scripts/conformance/graph_mistakes`.

The card's answers are in `tests/fixtures/card_programs.json`. They were recorded on {card["date"]}
with plain Python, and no runner, on a real card: one {gpu["name"]}, driver {gpu["driver"]}, torch
{card["torch"]}. The virtual side has the same versions of torch and of the libraries, with the
docker runner, one virtual GPU of the default kind, and layer {layers}. No other release has been
compared.

A script agrees if it ends `absent` and prints the card's numbers within {TOLERANCE:g}, relative or
absolute. One that fails on the card must end `reproduced`, with the same type of error and the
same first line.

## Programs on real libraries

{rows("programs")}

## Mistakes with CUDA graphs

{rows("graph_mistakes")}

{others or "Every script agrees."}
"""


def _purpose(name: str) -> str:
    return ast.get_docstring(ast.parse(PROGRAMS[name].read_bytes())) or ""


def compare(names: list[str]) -> None:
    card = json.loads(FIXTURE.read_bytes())
    results = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}
    stack = {"torch": card["torch"], "packages": card["packages"], "runner": "docker"}
    for name in names or PROGRAMS:
        results[name] = compared(name, card, **stack) | {"layer": GPU_LAYER.version}
        print(name, *results[name].values(), flush=True)
        write_atomically(RESULTS, json.dumps(results, indent=1) + "\n")
    if results.keys() == PROGRAMS.keys():
        write_atomically(PAGE, page(card, results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("arguments", nargs="*")
    options = parser.parse_args()
    if options.action == "record":
        record_card(Path(next(iter(options.arguments), FIXTURE)))
    else:
        compare(options.arguments)


if __name__ == "__main__":
    main()
