"""Score the ranking of suspects on cases whose commits are known.

    nox -s ranking -- [FOLDER] [--history PATH|URL] [--only NAME ...] [--out DIR]

FOLDER has compiled.tsv and cases/, as those in corpus/commits do. Each case goes through `explain`
as a user's would. The exit code is 1 if a target is missed, or if a wrong commit is confirmed.
"""

import argparse
import csv
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from packaging.version import Version

from torchrepro import api

ROOT = Path(__file__).parents[1]
TARGETS = {5: 0.85, 1: 0.55}  # by the worst place that counts, the share of cases


@dataclass(frozen=True)
class Case:
    script: str
    older: str
    newer: str
    edge: str  # fix, cause or change
    commit: str
    pull_request: str


def explained(case: Case, folder: Path, history: str | None, out: Path) -> api.ExplainResult:
    good, bad = (case.newer, case.older) if case.edge == "fix" else (case.older, case.newer)
    script = folder / "cases" / f"{case.script}.py"
    explain = partial(api.explain, script, good=good, bad=bad, gpus=0, history=history, out=out)
    result = explain()
    # As its message advises, where only the good side raises an error.
    again = explain(symptom="output") if result.doubt else result
    return result if again.doubt else again


def place_of(case: Case, result: api.ExplainResult) -> int | None:
    named = [result.commit] if result.commit else result.suspects
    return next((at for at, each in enumerate(named, 1) if each.hash.startswith(case.commit)), None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "corpus/commits/second")
    parser.add_argument("--history")
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--out", type=Path, default=ROOT / "reports/runs/ranking")
    arguments = parser.parse_args()
    with (arguments.folder / "compiled.tsv").open(encoding="utf-8-sig", newline="") as table:
        cases = [Case(**row) for row in csv.DictReader(table, delimiter="\t")]
    cases = [each for each in cases if each.script in (arguments.only or [each.script])]
    if not cases:
        parser.error("There is no such case.")

    places, calls, scripts, wrong, runners = [], 0, 0, 0, set[str]()
    for case in sorted(
        cases, key=lambda each: Version(each.older)
    ):  # so that few stacks are evicted
        result = explained(case, arguments.folder, arguments.history, arguments.out)
        places.append(place := place_of(case, result))
        calls += bool(result.call)
        scripts += bool(result.call and result.call.script)
        wrong += bool(result.commit and not place)
        runners.update(filter(None, [result.runner]))
        found = result.call.name if result.call else result.reason
        print(f"{place or '-'}  {case.script} {case.older} to {case.newer}: {found}", flush=True)

    print(f"\n{len(cases)} cases, {' and '.join(sorted(runners))} runner, no GPU.")
    print(f"A call was named in {calls}, and given as a script in {scripts}.")
    print(f"Wrongly confirmed: {wrong}.")
    is_met = not wrong
    for worst, target in TARGETS.items():
        count = sum(place is not None and place <= worst for place in places)
        share, title = count / len(cases), "First" if worst == 1 else f"Among the first {worst}"
        print(f"{title}: {count} ({share:.0%}; the target is {target:.0%}).")
        is_met &= share >= target
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
