"""Runs each cell of operations.py in a process of its own, and prints what the host saw.

torchrepro run scripts/conformance/conformance.py --gpus 2 [-- CELL ...]
"""

import json
import os
import signal
import sys
import traceback
from typing import Any, Dict, List

import operations

SECONDS_PER_CELL = 90
FAILURES = ["unsupported", "crash", "shape"]  # each leaves a script with no verdict
if operations.COMPUTES:
    FAILURES += ["readback", "refused", "uncomputed", "freed"]


def layer_events() -> List[str]:
    path = os.environ.get("TORCHREPRO_GPU_EVENTS", "")
    if not os.path.exists(path):
        return []
    with open(path) as log:
        return log.read().splitlines()


def attempt(name: str, results: Any) -> None:
    signal.alarm(SECONDS_PER_CELL)
    try:
        results.send({"status": "pass", "seen": operations.CELLS[name]()})
    except operations.NotInThisRelease:
        results.send({"status": "no API"})
    except Exception as error:
        traceback.print_exc()
        results.send({"status": "fail", "why": f"{type(error).__name__}: {error}"[:300]})


def run_cell(name: str) -> Dict[str, Any]:
    earlier = len(layer_events())
    process, results = operations.start(attempt, name)
    try:
        result: Dict[str, Any] = results.recv()
    except EOFError:
        result = {"status": "fail", "why": "the process died"}
    process.join()
    events = sorted(set(layer_events()[earlier:]))
    failures = [event for event in events if event.split()[0] in FAILURES]
    if failures:
        return {"status": "fail", "why": "; ".join(failures)}
    return dict(result, reads_back=any(event.startswith("readback") for event in events))


def main() -> None:
    results = {name: run_cell(name) for name in sys.argv[1:] or operations.CELLS}
    for name, result in results.items():
        print("FACT", json.dumps({name: result}))
    sys.exit(any(result["status"] == "fail" for result in results.values()))


if __name__ == "__main__":
    main()
