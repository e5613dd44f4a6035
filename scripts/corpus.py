"""Score torchrepro on the public bug reports in corpus/, each given with no flag.

    python scripts/corpus.py [BATCH ...] [--bodies FOLDER] [--only NAME ...] [--record FILE]

A report is right when its bug is reproduced as reported, and is absent on its good release if one
is known. It is wrong when either verdict is the opposite one. Anything else is undecided.
"""

import argparse
import json
import tempfile
import tomllib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from packaging.version import Version

from torchrepro.api._work import open_work
from torchrepro.diagnosis.diagnose import diagnose
from torchrepro.diagnosis.errors import accepting_a_clean_error
from torchrepro.errors import TorchreproError
from torchrepro.evidence import failures
from torchrepro.files import write_atomically
from torchrepro.probing.prober import Result
from torchrepro.report import setups
from torchrepro.settings.from_issue import on_release
from torchrepro.settings.options import TriageOptions
from torchrepro.stacks.catalogue import find_release
from torchrepro.text import one_line

CORPUS = Path(__file__).resolve().parents[1] / "corpus"
SCORES = ("right", "undecided", "wrong")
_AT_ONCE = 3


def sides(report: Path, good: str | None, out: Path) -> tuple[list[Result], int]:
    """As `triage` finds the bug, and then as it would judge the good release; and its probes."""
    work = open_work("triage", TriageOptions, report, (), {"out": out, "jobs": 1}, None)
    with work.closing:
        prober = work.prober
        found = diagnose(prober, work.case)
        results, probes = [Result(found.judgement, found.record)], len(prober.given)
        if found.verdict == "reproduced" and good:
            stack = on_release(found.request, find_release(good))
            results += [prober.run(accepting_a_clean_error(prober, found, stack).request.on(stack))]
        return results, probes


def score_of(results: list[Result], words: str) -> str:
    bad, *good = (each.judgement.verdict for each in results)
    record, reason = results[0].record, results[0].judgement.reason
    said = reason
    if seen := record and record.observation:
        messages = (each.message for each in failures.errors_in(seen))
        said = "\n".join([reason, seen.output, failures.ending(seen), *messages])
    if bad == "absent" or "reproduced" in good or (bad == "reproduced" and words not in said):
        return "wrong"
    return "undecided" if "inconclusive" in (bad, *good) else "right"


def entry(report: Path, answer: dict[str, str], out: Path) -> dict[str, Any]:
    try:
        results, probes = sides(report, answer.get("good"), out)
    except TorchreproError as error:
        reason = one_line(str(error).replace(f"{report.parent}/", ""), 300)
        return {"score": "undecided", "probes": 0, "runs": ["refused"], "reasons": [reason]}
    return {
        "score": score_of(results, answer.get("words", "")),
        "probes": probes,
        "runs": [
            f"{each.judgement.verdict} on {setups.where(each.record) if each.record else 'none'}"
            for each in results
        ],
        "reasons": [one_line(each.judgement.reason, 300) for each in results],
    }


def reports_of(batch: Path, only: list[str], bodies: Path | None) -> dict[Path, dict[str, str]]:
    """With their answers; by release, so that a small store fetches each stack seldom."""
    answers = tomllib.loads((batch / "answers.toml").read_text(encoding="utf-8"))
    found = {}
    for name in sorted(
        answers.keys() & (only or answers), key=lambda n: Version(answers[n]["bad"])
    ):
        places = [batch / f"{name}.md", *sorted(bodies.glob(f"{name}.*") if bodies else ())]
        if not (files := [each for each in places if each.is_file()]):
            raise SystemExit(f"Save {answers[name]['link']} as {name}.json in the --bodies folder.")
        found[files[0]] = answers[name]
    return found


def run_batch(reports: dict[Path, dict[str, str]], out: Path) -> dict[str, Any]:
    # Processes, so that a script which hangs keeps no other report waiting.
    with ProcessPoolExecutor(_AT_ONCE) as pool:
        entries = {file.stem: pool.submit(entry, file, reports[file], out) for file in reports}
        for name, each in entries.items():
            found = each.result()
            # A reason may quote its report, whose text is not ours to keep.
            runs = map(": ".join, zip(found["runs"], found.pop("reasons"), strict=True))
            heading = f"{found['score']:<10}{name}, {found['probes']} probes"
            print(heading, *runs, sep="\n    ", flush=True)
    return {name: each.result() for name, each in entries.items()}


def main() -> None:
    batches = sorted(each.parent.name for each in CORPUS.glob("*/answers.toml"))
    retold = [each for each in batches if any((CORPUS / each).glob("*.md"))]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batches", nargs="*", help=f"of {', '.join(batches)}")
    parser.add_argument("--bodies", type=Path, metavar="FOLDER", help="of the whole reports")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME")
    parser.add_argument(
        "--record", metavar="FILE", help="write the results into each batch's folder"
    )
    parser.add_argument("--out", type=Path, help="keep the evidence here, and reuse it")
    options = parser.parse_args()
    if not {*options.batches} <= {*batches}:
        parser.error(f"the batches are {', '.join(batches)}")
    chosen = options.batches or [e for e in batches if (e in retold) != bool(options.bodies)]
    reports = {each: reports_of(CORPUS / each, options.only, options.bodies) for each in chosen}
    is_any_wrong = False
    with tempfile.TemporaryDirectory() as temporary:
        for batch in chosen:
            results = run_batch(reports[batch], options.out or Path(temporary))
            counts = Counter(each["score"] for each in results.values())
            print(f"{batch}: {', '.join(f'{counts[each]} {each}' for each in SCORES)}")
            if options.record:
                write_atomically(
                    CORPUS / batch / options.record, json.dumps(results, indent=1) + "\n"
                )
            is_any_wrong |= counts["wrong"] > 0
    raise SystemExit(is_any_wrong)


if __name__ == "__main__":
    main()
