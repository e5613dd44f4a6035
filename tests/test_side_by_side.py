"""--jobs, on real wheels."""

import json
import signal
import subprocess
import time
from itertools import combinations

from conftest import ROOT, edge

from torchrepro.runners.container import LABEL

SLEEPER = """
    import json, time
    began = time.time()
    time.sleep({seconds})
    print("FACT", json.dumps({{"span": [began, time.time()]}}))
"""


def records(cli, name="script"):
    lines = (cli.folder / f"reports/runs/{name}.evidence.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def most_at_once(cli):
    spans = [each["observation"]["facts"]["span"] for each in records(cli)]
    return max(sum(began <= moment < ended for began, ended in spans) for moment, _ in spans)


def test_repeats_run_as_many_at_once_as_was_asked(cli, runner):
    cli.probe(SLEEPER.format(seconds=3), "--repeat=4", "--jobs=2", runner=runner)
    assert most_at_once(cli) == 2
    assert [each["setup"].get("attempt", 0) for each in records(cli)] == [0, 1, 2, 3]


def test_the_local_runner_takes_turns_by_default(cli):
    cli.probe(SLEEPER.format(seconds=0.5), "--repeat=3")
    assert most_at_once(cli) == 1


def test_a_bisect_and_its_lines_are_the_same_as_in_turn(cli, engine):
    def answer(jobs):
        flags = ["--bad=1.1", "--to=1.4", "--explain", f"--jobs={jobs}", f"--out={jobs}"]
        found = cli.json("bisect", ROOT / "examples/rnn_eval_crash.py", *flags, "--from=1.1")
        return (
            found["appeared"],
            found["fixed"],
            [(e["patch"], e["probes"]) for e in found["explanations"]],
        )

    in_turn = answer(1)
    assert in_turn[1] == edge("1.1.0", "1.2.0") and in_turn[2][0][0]
    assert answer(3) == in_turn


def test_a_probe_that_timed_out_in_company_is_run_again_alone(cli):
    text = f"""
    import fcntl, time
    turn = open({str(cli.folder / "turn")!r}, "w")
    fcntl.flock(turn, fcntl.LOCK_EX)
    time.sleep(3)
    """
    answer = cli.probe(text, "--repeat=2", "--jobs=2", "--timeout=4.5")
    assert answer["verdict"] == "absent"
    assert [each["observation"]["exit_code"] for each in records(cli)] == [0, 0]


def test_timed_probes_run_alone(cli, engine):
    script = cli.write("script.py", SLEEPER.format(seconds=0.5))
    flags = ["--from=1.0.1", "--to=1.2", "--all", "--symptom=hang", "--timeout=20", "--jobs=4"]
    cli("bisect", script, *flags)
    spans = [each["observation"]["facts"]["span"] for each in records(cli)]
    assert len(spans) == 3
    assert all(one[1] <= other[0] for one, other in combinations(sorted(spans), 2))


def test_an_interrupt_ends_every_probe(cli, engine):
    def ours():
        running = engine.api.containers(filters={"label": LABEL})
        sources = [
            each["Source"]
            for c in running
            for each in c["Mounts"]
            if each["Destination"].endswith("/job")
        ]
        return [
            s
            for s in sources
            if subprocess.run(["test", "-f", f"{s}/script/{name}"]).returncode == 0
        ]

    name = cli.write("interrupted_side_by_side.py", "import time; time.sleep(200)")
    with cli.start("run", name, "--torch=1.4", "--repeat=3", "--jobs=2") as process:
        while len(ours()) < 2 and process.poll() is None:
            time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        _, said = process.communicate(timeout=100)
    assert (process.returncode, "Traceback" in said, ours()) == (130, False, [])
