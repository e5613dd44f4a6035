"""Scripts that misbehave, and what a container keeps from them."""

import os
import signal
import time
import uuid
from pathlib import Path

import pytest

from torchrepro.inside.streams import KEPT_BYTES
from torchrepro.report.outputs import LEDGER
from torchrepro.runners.container import LABEL


def processes_with(marker):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path.parent.name] if marker.encode() in path.read_bytes() else []
        except OSError:
            continue
    return found


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def sleeper(marker):
    return f"import subprocess, time\nsubprocess.Popen(['sleep', '{marker}'], start_new_session=True)\n"


@pytest.fixture
def marker():
    """A number of seconds that no other process sleeps for."""
    return f"600.{uuid.uuid4().int % 10**12}"


def test_a_hang_times_out_and_is_tried_again_with_more_time(cli, runner, marker):
    result = cli.probe(sleeper(marker) + "time.sleep(2)", "--timeout=0.5", runner=runner)
    assert (result["verdict"], result["exit"]) == ("inconclusive", 125)
    assert "timed out after 0.5 s" in result["reason"]
    assert not processes_with(marker)
    again = cli.probe(sleeper(marker) + "time.sleep(2)", runner=runner)
    assert (again["reused"], "timed out" in again["reason"]) == (False, False)


def test_children_that_outlive_the_script_are_ended(cli, runner, marker):
    text = sleeper(marker) + "import os\nif os.fork() == 0 and os.fork() == 0: time.sleep(600)"
    assert "left a child running" in cli.probe(text, runner=runner)["reason"]
    assert not processes_with(marker)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_killing_torchrepro_during_a_probe_leaves_nothing_running(
    cli, runner, marker, how, request
):
    def containers():
        if runner == "local":
            return set()
        return {
            c["Id"]
            for c in request.getfixturevalue("engine").api.containers(
                all=True, filters={"label": LABEL}
            )
        }

    cli.write("script.py", sleeper(marker) + "time.sleep(600)")
    before = containers()
    with cli.start("run", "script.py", "--torch=1.4", "--runner", runner) as process:
        wait_until(lambda: processes_with(marker))
        ours = containers() - before
        process.send_signal(how)
        stderr = process.communicate()[1]

    wait_until(lambda: not processes_with(marker) and not ours & containers())
    assert "Traceback" not in stderr
    assert how == signal.SIGKILL or (process.returncode, "Interrupted" in stderr) == (130, True)
    assert not (cli.folder / "reports/runs/script.evidence.jsonl").exists()


def test_a_flood_keeps_its_head_and_tail_and_is_not_called_absent(cli, runner):
    text = "print('first')\nfor _ in range(50): print('x' * 10**6)\nprint('last')"
    assert "not searched" in cli.probe(text, "--match=the bug", runner=runner)["reason"]
    output = cli.observation()["output"]
    assert output.startswith("first\n") and output.endswith("last\n")
    assert len(output) < 2 * KEPT_BYTES + 100


@pytest.mark.parametrize(
    "prelude",
    [
        "os.close(1); os.close(2)",
        r"os.write(1, b'\xff\xfe\x00\x1b[2J')",
        "assert sys.stdin.read() == ''",
        "sys.excepthook = lambda *args: None",
        "os.mkfifo(os.environ['TORCHREPRO_GPU_EVENTS'])",
        "print('FACT {not json}')",
        "os.chdir('/'); sys.modules.clear()",
    ],
)
def test_the_error_is_still_seen(cli, runner, prelude):
    text = f"import os, sys\n{prelude}\nraise ValueError('the ' + 'bug')"
    assert cli.probe(text, "--match=the bug", runner=runner)["verdict"] == "reproduced"


def test_links_in_the_output_folder_are_not_followed(cli):
    cli.write("secret", "readback from a file of the host")
    text = f"import os\nos.symlink({str(cli.folder / 'secret')!r}, os.environ['TORCHREPRO_GPU_EVENTS'])"
    assert cli.probe(text)["verdict"] == "absent"


def test_running_out_of_memory_is_no_verdict_and_is_not_kept(cli, engine):
    text, small = "hoard = b'x' * 10**9", {"TORCHREPRO_MEMORY": "100MB"}
    result = cli.probe(text, "--match=Killed", runner="docker", env=small)
    assert result["verdict"] == "inconclusive"
    assert "TORCHREPRO_MEMORY" in result["reason"]
    assert cli.probe(text, "--match=Killed", runner="docker")["verdict"] == "absent"


def test_the_number_of_processes_is_limited(cli, engine):
    text = "import threading, time\nfor _ in range(3000): threading.Thread(target=time.sleep, args=[60], daemon=True).start()"
    assert "can't start new thread" in cli.probe(text, runner="docker")["reason"]


def test_what_a_container_shows(cli, engine):
    cli.write(".token", "hidden")
    cli.write("unrelated.txt", "not named in the script")
    text = """
        import json, os, socket, sys
        mounts = [line.split() for line in open("/proc/mounts")]
        print("FACT", json.dumps({
            "interfaces": [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))],
            "secret": [os.environ.get("A_SECRET"), os.path.exists(".token")],
            "beside": os.listdir(sys.path[0]),
            "socket": os.path.exists("/var/run/docker.sock"),
            "writable": [m[1] for m in mounts if m[3].startswith("rw") and not m[1].startswith(("/dev", "/proc", "/sys"))],
            "capabilities": [line.split()[1] for line in open("/proc/self/status") if line.startswith("CapEff")],
            "user": os.getuid(),
        }))
    """
    assert cli.probe(text, runner="docker", env={"A_SECRET": "x"})["facts"] == {
        "interfaces": [],
        "secret": [None, False],
        "beside": ["script.py"],
        "socket": False,
        "writable": ["/tmp"],
        "capabilities": ["0000000000000000"],
        "user": os.getuid(),
    }


def test_reports_and_evidence_hold_no_local_path_and_no_library_source(cli):
    cli.probe("import os, torch\nprint(os.getcwd(), torch.__file__)\ntorch.nn.Linear(1, 1)(None)")
    for path in (cli.folder / "reports/runs").iterdir():
        text = path.read_text()
        assert "site-packages/torch/nn/modules/linear.py" in text or path.name == LEDGER
        assert str(Path.home()) not in text and "/scratch/" not in text
        assert "self.forward(" not in text
