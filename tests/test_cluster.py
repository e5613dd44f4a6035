"""--cluster, with a real scheduler and two workers that have a store each, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest
from conftest import ROOT, edge
from distributed import Client

from torchrepro.stacks.catalogue import find_release
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import installed, resolve

WHERE = "import json, sys, torch\nprint('FACT', json.dumps({'python': sys.executable}))\n"


class Cluster:
    def __init__(self, folder, store):
        self.folder, self.store, self.processes = folder, store, {}
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            self.address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        self._start(
            "scheduler", "scheduler", f"--host={self.address}", "--dashboard-address=127.0.0.1:0"
        )

    def add_worker(self, name, releases=(), env=None):
        """Its store gets copies of these releases, which spares the test a download."""
        for version in releases:
            stack = resolve(StackSpec(find_release(version)), self.store)
            with installed(stack, self.store):
                for layer in stack.layers:
                    copy = self.folder / name / "layers" / layer.name
                    if not copy.exists():
                        shutil.copytree(
                            self.store.root / "layers" / layer.name, copy, True, copy_function=link
                        )
        flags = [
            "--nthreads=1",
            "--no-nanny",
            "--host=127.0.0.1",
            "--dashboard-address=127.0.0.1:0",
        ]
        self._start(name, "worker", self.address, f"--name={name}", *flags, env=env)
        with Client(self.address, timeout=60) as client:
            client.wait_for_workers(len(self.processes) - 1, timeout=60)

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def _start(self, name, *words, env=None):
        self.processes[name] = subprocess.Popen(
            [sys.executable, "-m", "dask", *words, "--no-dashboard"],
            env=os.environ | {"TORCHREPRO_CACHE": str(self.folder / name)} | (env or {}),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )


def link(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


@pytest.fixture
def cluster(store):
    with store.scratch() as folder:
        started = Cluster(folder, store)
        yield started
        for name in list(started.processes):
            started.kill(name)


def on(cluster, cli, command, *words):
    """With a store of its own, so that it shares nothing with the workers."""
    env = {"TORCHREPRO_CACHE": cli.folder / "store"}
    return cli.json(command, *words, f"--cluster={cluster.address}", env=env)


def test_a_bisect_runs_in_the_workers_containers_and_resumes(cli, cluster, engine):
    for name in ("one", "two"):
        cluster.add_worker(name, ["1.1", "1.2"])
    words = [ROOT / "examples/rnn_eval_crash.py", "--bad=1.1", "--from=1.1", "--to=1.2"]
    found = on(cluster, cli, "bisect", *words)
    assert (found["fixed"], found["runner"]) == (edge("1.1.0", "1.2.0"), "docker")
    assert list((cli.folder / "store/layers").iterdir()) == []

    evidence = cli.folder / "reports/runs/rnn_eval_crash.evidence.jsonl"
    before = evidence.read_text()
    assert on(cluster, cli, "bisect", *words)["fixed"] == found["fixed"]
    assert evidence.read_text() == before


def test_a_probe_goes_to_the_worker_that_has_its_stack(cli, cluster):
    cluster.add_worker("one", ["1.1"])
    cluster.add_worker("two", ["1.4"])
    script = cli.write("script.py", WHERE + "open(sys.argv[1], 'w').write(sys.executable)")
    for version, name in [("1.4", "two"), ("1.1", "one")]:
        written = cli.folder / f"{name}.txt"
        flags = [f"--torch={version}", "--runner=local", f"--cluster={cluster.address}"]
        cli("run", script, *flags, "--", written)
        assert written.read_text().startswith(str(cluster.folder / name))


def test_a_killed_worker_loses_nothing(cli, cluster):
    for name in ("one", "two"):
        cluster.add_worker(name, ["1.4"])
    started = cli.folder / "started"
    text = f"import sys, time\nprint(sys.executable, file=open({str(started)!r}, 'a'), flush=True)\ntime.sleep(3)"
    flags = ["--torch=1.4", "--runner=local", "--repeat=3", f"--cluster={cluster.address}"]
    with cli.start("run", cli.write("script.py", text), "--json", *flags) as process:
        while not (started.exists() and started.read_text()) and process.poll() is None:
            time.sleep(0.1)
        cluster.kill("one" if f"{cluster.folder}/one/" in started.read_text() else "two")
        answer = json.loads(process.communicate(timeout=200)[0])
    assert (answer["verdict"], answer["runs"]) == ("absent", 3)
    assert len(started.read_text().splitlines()) == 4
    assert len((cli.folder / "reports/runs/script.evidence.jsonl").read_text().splitlines()) == 3


def test_a_probe_for_a_card_goes_to_the_worker_that_has_one(cli, cluster):
    """No card is here, so the driver's tool is a fake, and the real torch then finds none."""
    cluster.add_worker("one", ["1.4"])
    script = cli.write("script.py", WHERE)
    flags = ["--torch=1.4", "--runner=local", "--gpus=1", "--gpu=nvidia"]
    assert "No worker has a card" in on(cluster, cli, "run", script, *flags)["reason"]

    tool = cli.folder / "bin/nvidia-smi"
    cli.write(tool, "#!/bin/sh\necho '0, GPU-a, Tesla V100, 7.0, 580.1'")
    tool.chmod(0o755)
    cluster.add_worker("two", env={"PATH": f"{tool.parent}:{os.environ['PATH']}"}, releases=["1.4"])
    shutil.rmtree(cluster.folder / "one/layers")
    assert (
        "The control failed in GPU mode nvidia" in on(cluster, cli, "run", script, *flags)["reason"]
    )
    assert list((cluster.folder / "one").glob("layers/*")) == []


def test_a_worker_with_no_engine_is_left_out_by_name(cli, cluster, engine):
    cluster.add_worker("one", env={"DOCKER_HOST": f"unix://{cli.folder}/none.sock"})
    script = cli.write("script.py", WHERE)
    assert "No worker can run probes" in on(cluster, cli, "run", script, "--torch=1.4")["reason"]
    cluster.add_worker("two", ["1.4"])
    answer = on(cluster, cli, "run", script, "--torch=1.4")
    assert (answer["verdict"], "is left out: No Docker engine" in answer["stderr"]) == (
        "absent",
        True,
    )


def test_a_search_keeps_to_one_kind_of_cpu(cli, cluster):
    """This machine has one kind, so a worker is made to report another."""
    other = """
        from torchrepro.probing.executors import worker
        worker.this_cpu = lambda: worker.Cpu(model="Another", instructions="")
    """
    preload = {
        "DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(cli.folder / cli.write("other.py", other))])
    }
    cluster.add_worker("one", ["1.4"])
    cluster.add_worker("two", ["1.4"], env=preload)
    flags = ["--torch=1.4", "--runner=local", "--repeat=3"]
    assert (
        "CPU is of another kind"
        in on(cluster, cli, "run", cli.write("script.py", WHERE), *flags)["stderr"]
    )
    lines = (cli.folder / "reports/runs/script.evidence.jsonl").read_text().splitlines()
    assert len({json.loads(each)["setup"]["cpu"]["model"] for each in lines}) == 1


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--cluster="], 2, "is empty"),
        (["--cluster=carrier-pigeon://127.0.0.1:1"], 2, "tcp://HOST:PORT"),
        (["--cluster=127.0.0.1:1", "--stack=host"], 2, "workers share no disk"),
    ],
)
def test_what_cannot_go_to_a_cluster_is_refused(cli, flags, status, words):
    done = cli("run", cli.write("script.py", WHERE), *flags)
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr


def test_a_scheduler_that_has_gone_is_named(cli, cluster):
    cluster.kill("scheduler")
    answer = on(cluster, cli, "run", cli.write("script.py", WHERE), "--torch=1.4")
    assert (answer["exit"], "No Dask scheduler answers" in answer["reason"]) == (125, True)


def running_a_probe(cli, cluster):
    cluster.add_worker("one", ["1.4"])
    started = cli.folder / "started"
    text = f"import os, time\nif not os.path.exists({str(started)!r}):\n    open({str(started)!r}, 'w')\n    time.sleep(100)\nraise ValueError('the bug')"
    flags = ["--torch=1.4", "--runner=local", "--match=the bug", f"--cluster={cluster.address}"]
    process = cli.start("run", cli.write("script.py", text), "--json", *flags)
    while not started.exists() and process.poll() is None:
        time.sleep(0.1)
    return process


def answer_of(process):
    with process:
        try:
            stdout, stderr = process.communicate(timeout=90)
        finally:
            process.kill()
    assert "Traceback" not in stderr, stderr
    return json.loads(stdout)


def test_a_probe_runs_on_the_worker_that_replaces_its_own(cli, cluster):
    process = running_a_probe(cli, cluster)
    cluster.kill("one")
    cluster.add_worker("two", ["1.4"])
    assert answer_of(process)["verdict"] == "reproduced"


def test_a_scheduler_that_is_lost_in_a_probe_is_named_without_a_traceback(cli, cluster):
    process = running_a_probe(cli, cluster)
    cluster.kill("scheduler")
    assert "went away" in answer_of(process)["reason"]
