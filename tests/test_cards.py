"""Choosing real cards and asking an engine for them. nvidia-smi is a fake: CI has no card."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

import docker
from torchrepro.errors import UnavailableError
from torchrepro.gpus import cards
from torchrepro.gpus.modes import GpuRequest, card_plan
from torchrepro.resources import INSIDE
from torchrepro.runners import card_requests
from torchrepro.runners.base_image import BASE_IMAGE
from torchrepro.runners.container import DockerRunner
from torchrepro.runners.protocol import Job
from torchrepro.stacks.catalogue import find_release
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import installed, resolve

V100, H100 = "Tesla V100, 7.0", "NVIDIA H100, 9.0"
without_a_card = pytest.mark.skipif(
    bool(shutil.which("nvidia-smi")), reason="this machine has a driver"
)


def executable(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def with_cards(*models):
        rows = "\n".join(f"{n}, GPU-{n}{n}, {model}, 580.1" for n, model in enumerate(models))
        smi = executable(tmp_path / "bin/nvidia-smi", f"echo '{rows}'")
        monkeypatch.setenv("PATH", f"{smi.parent}:{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        cards.installed_cards.cache_clear()

    yield with_cards
    cards.installed_cards.cache_clear()


def plan(torch, **request):
    chosen = card_plan(
        GpuRequest(**request),
        torch,
        find_release(torch).architectures,
        "",
        cards.chosen_cards(request.get("cards")),
    )
    return chosen.info.mode, chosen.card_ids


def test_enough_cards_are_used_and_too_few_are_split(machine):
    machine(V100, H100, V100)
    assert plan("1.4", count=2) == ("nvidia", ("GPU-00", "GPU-22"))
    assert plan("1.4", count=3) == ("split", ("GPU-00",))
    assert plan("2.11", count=2) == ("split", ("GPU-11",))
    with pytest.raises(UnavailableError, match="needs 3 cards and 2 can be used"):
        plan("1.4", count=3, mode="nvidia")


def test_a_choice_of_cards_is_honoured(machine, monkeypatch):
    machine(V100, V100, V100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,GPU-1")
    assert plan("1.4", count=2) == ("nvidia", ("GPU-22", "GPU-11"))
    assert plan("1.4", count=1, cards="0") == ("nvidia", ("GPU-00",))
    with pytest.raises(UnavailableError, match="the cards here are 0, 1, 2"):
        plan("1.4", count=1, cards="7")


def test_a_card_too_new_means_virtual_by_default_and_no_verdict_on_request(cli, machine):
    machine(H100, H100)
    default = cli.probe("import torch", "--gpus=2")
    assert (default["verdict"], default["gpu"]) == ("absent", "virtual")
    assert "no code for the NVIDIA H100" in default["stderr"]
    explicit = cli.probe("import torch", "--gpus=2", "--gpu=nvidia")
    assert (explicit["verdict"], explicit["gpu"]) == ("inconclusive", "nvidia")
    assert "no code for the NVIDIA H100" in explicit["reason"]


@without_a_card
@pytest.mark.parametrize("mode", ["nvidia", "split"])
def test_no_verdict_without_a_driver_or_with_a_failing_control(cli, machine, mode):
    assert "Install NVIDIA's driver" in cli.probe("pass", "--gpus=2", "--gpu", mode)["reason"]
    machine(V100, V100)
    assert "The control failed" in cli.probe("pass", "--gpus=2", "--gpu", mode)["reason"]


@without_a_card
def test_the_real_engine_refuses_without_the_toolkit_and_keeps_no_container(cli, machine, engine):
    machine(V100, V100)
    result = cli.probe("pass", "--gpus=2", "--gpu=nvidia", runner="docker")
    assert "could not select device driver" in result["reason"]
    assert "Install the NVIDIA Container Toolkit" in result["reason"]
    # Other tests may be starting containers, but none of theirs asks for cards.
    for listed in engine.api.containers(all=True, filters={"status": "created"}):
        with suppress(docker.errors.NotFound):
            assert not engine.api.inspect_container(listed["Id"])["HostConfig"]["DeviceRequests"]


def test_under_wsl_cdi_is_asked_for_all_and_cuda_is_shown_the_chosen():
    info = {
        "BuildahVersion": "1",
        "ServerVersion": "5.4.0",
        "KernelVersion": "6.6-microsoft-standard-WSL2",
    }
    settings = card_requests.for_engine(info, ["GPU-01"])
    assert settings["device_requests"][0]["DeviceIDs"] == ["nvidia.com/gpu=all"]
    assert "CUDA_VISIBLE_DEVICES" in settings["environment"]


def test_cdi_is_asked_as_dockers_api_documents_it():
    info = {
        "DiscoveredDevices": [{"Source": "cdi", "ID": "nvidia.com/gpu=GPU-00"}],
        "Runtimes": {"nvidia": {}},
    }
    (request,) = card_requests.for_engine(info, ["GPU-00"])["device_requests"]
    assert (request["Driver"], request["DeviceIDs"]) == ("cdi", ["nvidia.com/gpu=GPU-00"])


@pytest.fixture
def private_engine(engine):
    """Starts an engine of our own, whose NVIDIA runtime or hook only records that it ran."""
    if os.geteuid() or not shutil.which("dockerd") or not shutil.which("runc"):
        pytest.skip("a private engine needs root, dockerd and runc")
    folder, started = Path(tempfile.mkdtemp()), []  # short: socket paths are limited

    def start(with_runtime):
        executable(folder / "bin/nvidia-container-runtime-hook", f"echo hook >> {folder}/calls")
        runtime = executable(
            folder / "bin/runtime", f'echo runtime >> {folder}/calls; exec runc "$@"'
        )
        config = {
            "hosts": [f"unix://{folder}/socket"],
            "data-root": f"{folder}/data",
            "exec-root": f"{folder}/exec",
            "pidfile": f"{folder}/pid",
            "containerd-namespace": folder.name.replace("_", "x"),
            "containerd-plugins-namespace": folder.name.replace("_", "x") + "p",
            "storage-driver": "vfs",
            "bridge": "none",
            "iptables": False,
            "ip-forward": False,
            "shutdown-timeout": 1,
            "runtimes": {"nvidia": {"path": str(runtime)}} if with_runtime else {},
        }
        (folder / "daemon.json").write_text(json.dumps(config))
        # A network namespace of its own keeps it off the main engine's bridge.
        command = ["unshare", "--net", "dockerd", "--config-file", folder / "daemon.json"]
        env = os.environ | {"PATH": f"{folder}/bin:{os.environ['PATH']}"}
        started.append(
            daemon := subprocess.Popen(
                command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
        )
        while not (folder / "socket").exists():
            if daemon.poll() is not None:
                pytest.skip("a second engine does not start here")
            time.sleep(0.1)
        client = docker.DockerClient(config["hosts"][0])
        client.images.load(engine.images.get(BASE_IMAGE).save(named=True))
        return client, daemon, folder

    yield start
    for daemon in started:
        daemon.terminate()
        daemon.wait()
    shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.parametrize("through", ["runtime", "hook"])
def test_a_real_engine_passes_the_chosen_cards_to_the_toolkit(private_engine, through):
    client, _, folder = private_engine(with_runtime=through == "runtime")
    seen = DockerRunner(client, BASE_IMAGE).run(Job(["env"], {}, cards=["GPU-22", "GPU-00"]), 60)
    client.close()

    assert set((folder / "calls").read_text().split()) == {through}
    assert b"NVIDIA_VISIBLE_DEVICES=GPU-22,GPU-00\n" in seen
    assert b"NVIDIA_DRIVER_CAPABILITIES=compute,utility\n" in seen


def test_a_forced_method_is_the_one_that_a_real_engine_uses(private_engine, monkeypatch):
    client, _, folder = private_engine(with_runtime=True)
    runner, job = DockerRunner(client, BASE_IMAGE), Job(["env"], {}, cards=["GPU-00"])
    assert (runner.card_method(job.cards), runner.card_method([])) == ("runtime", "")
    monkeypatch.setenv("TORCHREPRO_CARD_METHOD", "request")
    assert b"NCCL_CUMEM_HOST_ENABLE=0\n" in runner.run(job, 60)
    assert runner.card_method(job.cards) == "request"
    assert set((folder / "calls").read_text().split()) == {"hook"}
    monkeypatch.setenv("TORCHREPRO_CARD_METHOD", "cdi")
    with pytest.raises(UnavailableError, match="CDI"):
        runner.run(job, 60)
    client.close()


@without_a_card
def test_doctor_lists_what_a_gpu_host_lacks_in_order(cli, machine, engine):
    def lacks():
        checks = cli.json("doctor")["checks"]
        return next(check["detail"] for check in checks if check["name"] == "cards in docker")

    assert lacks() == "It needs, in this order: gpu driver, gpu toolkit, gpu runtime."
    machine(V100)
    assert lacks() == "It needs, in this order: gpu toolkit, gpu runtime."


@pytest.mark.parametrize("torch", ["1.4", "2.11"])
def test_the_controls_collectives_go_through_nccl(cli, torch):
    """On virtual GPUs, whose collectives move real bytes. Any other sum would be a kernel."""
    cli.write("control.py", (INSIDE / "control.py").read_text())
    script = cli.write("script.py", "import control\ncontrol.check_collectives(3)")
    args = (f"--torch={torch}", "--runner=local", "--gpus=3", "--gpu=virtual", "--ignore-values")
    assert cli.json("run", script, *args)["verdict"] == "absent"
    assert cli.observation()["exit_code"] == 0


def test_an_engine_that_goes_away_gives_no_verdict_and_no_evidence(cli, private_engine):
    client, daemon, folder = private_engine(with_runtime=False)
    cli.write("script.py", "import time\ntime.sleep(600)")
    args = ("run", "script.py", "--torch=1.4", "--match=Killed", "--json")
    with cli.start(*args, env={"DOCKER_HOST": f"unix://{folder}/socket"}) as process:
        while not client.api.containers():
            assert process.poll() is None
            time.sleep(0.1)
        client.close()
        daemon.terminate()
        result = json.loads(process.communicate()[0])

    assert (result["verdict"], process.returncode) == ("inconclusive", 125)
    assert not (cli.folder / "reports/runs/script.evidence.jsonl").exists()


def test_the_host_stack_is_the_callers_torch_with_apex_laid_over_it(cli, store):
    with installed(resolve(StackSpec(find_release("1.4")), store), store) as stack:
        subprocess.run(
            [stack.executable, "-m", "venv", "--without-pip", cli.folder / "venv"], check=True
        )
        cli.write("venv/lib/python3.7/site-packages/torch.pth", str(stack.sites[0]))
        env = {"TORCHREPRO_HOST_PYTHON": cli.folder / "venv/bin/python"}
        result = cli.json("run", "lstm-o1", "--stack=host", "--gpu=virtual", "--only=fix", env=env)
    assert (result["exit"], result["verdict"], result["runner"]) == (0, "reproduced", "local")
