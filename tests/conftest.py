"""Tests use the real store (TORCHREPRO_CACHE moves it), real wheels and the real engine."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings
from worlds import World

from torchrepro.errors import UnavailableError
from torchrepro.progress import Progress
from torchrepro.runners.choice import docker_runner
from torchrepro.stacks.store import Store

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests read only the histories that they make.
os.environ["TORCHREPRO_HISTORY"] = "none"

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The large 2.x stacks come last, so that a small store fetches each stack only once."""

    def needs_torch_2(item):
        torch = getattr(item, "callspec", None) and item.callspec.params.get("torch")
        return bool(item.get_closest_marker("torch_2")) or str(torch).startswith("2.")

    items.sort(key=needs_torch_2)


def edge(after, by, component="torch"):
    """As the JSON gives it."""
    return {"after": after, "by": by, "component": component}


class Notes(Progress):
    def __init__(self):
        self.said = []

    def note(self, message):
        self.said.append(message)


class Cli:
    """The real command, in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder

    def start(self, *args, env=None, **options):
        return subprocess.Popen(
            [sys.executable, "-m", "torchrepro", *map(str, args)],
            cwd=self.folder,
            env=os.environ
            | {"TORCHREPRO_DEBUG": "1"}
            | {name: str(value) for name, value in (env or {}).items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def __call__(self, *args, **options):
        with self.start(*args, **options) as process:
            stdout, stderr = process.communicate()
        assert "Traceback (most recent call last)" not in stderr, stderr
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def json(self, command, *args, **options):
        done = self(command, "--json", *args, **options)
        assert done.stdout, done.stderr
        # `stderr` is the command's own here. A script's is in its observation.
        return json.loads(done.stdout) | {"exit": done.returncode, "stderr": done.stderr}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return name

    def probe(self, text, *args, runner="local", **options):
        """Run a script on torch 1.4.0, the stack that most tests share."""
        script = self.write("script.py", text)
        return self.json("run", script, "--torch=1.4", f"--runner={runner}", *args, **options)

    def observation(self):
        """What the newest probe of script.py saw."""
        lines = (self.folder / "reports/runs/script.evidence.jsonl").read_text().splitlines()
        return json.loads(lines[-1])["observation"]


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture(scope="session")
def store():
    return Store.from_environment(Progress())


@pytest.fixture(scope="session")
def engine(store):
    try:
        return docker_runner(store).client
    except UnavailableError as error:
        pytest.skip(f"needs a Docker engine: {error}")


@pytest.fixture(params=["docker", "local"])
def runner(request):
    if request.param == "docker":
        request.getfixturevalue("engine")
    return request.param


@pytest.fixture
def world(tmp_path, monkeypatch):
    return World(tmp_path, monkeypatch)
