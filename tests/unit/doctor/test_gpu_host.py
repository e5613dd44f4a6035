"""Drivers, card numbers and engines that CI lacks: nvidia-smi and `docker info` are fakes."""

import pytest

from torchrepro.doctor import gpu_host
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.gpus import cards
from torchrepro.gpus.modes import GpuRequest, card_plan
from torchrepro.runners import card_requests
from torchrepro.runners.choice import choose_runner
from torchrepro.runners.local import LocalRunner
from torchrepro.runners.protocol import Job

PODMAN = {"BuildahVersion": "1.39.0", "ServerVersion": "5.4.0", "Runtimes": {"nvidia": {}}}
DOCKER = {"ServerVersion": "20.10.24", "Runtimes": {"runc": {}}}
REGISTERED = DOCKER | {"Runtimes": {"nvidia": {}}}


@pytest.fixture(autouse=True)
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("CUDA_VISIBLE_DEVICES", "TORCHREPRO_CARD_METHOD"):
        monkeypatch.delenv(name, raising=False)

    def program(name, output):
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{output}'\n")
        (tmp_path / name).chmod(0o755)

    cards.installed_cards.cache_clear()
    yield program
    cards.installed_cards.cache_clear()


def four_cards(driver="580.65.06"):
    return "\n".join(f"{n}, GPU-{n}{n}, NVIDIA A100, 8.0, {driver}" for n in range(4))


@pytest.mark.parametrize(
    ("driver", "cuda", "needed"),
    [
        ("510.47.03", "11.7", None),
        ("520.61.05", "12.1", 525),
        ("525.60.13", "12.8", None),
        ("575.57.08", "13.0", 580),
        ("580.65.06", "13.2", None),
        ("510.47.03", "", None),
    ],
)
def test_the_driver_must_suit_the_stacks_cuda(program, driver, cuda, needed):
    program("nvidia-smi", four_cards(driver))
    if needed:
        with pytest.raises(UnavailableError, match=f"driver {needed} or later.* is {driver}"):
            card_plan(GpuRequest(1), "2", ["sm_80"], cuda, cards.chosen_cards(None))
    else:
        assert (
            card_plan(GpuRequest(1), "2", ["sm_80"], cuda, cards.chosen_cards(None)).info.driver
            == driver
        )


def test_the_local_runner_names_cards_by_number_in_the_users_order(program):
    program("nvidia-smi", four_cards())
    seen = LocalRunner().run(Job(["/usr/bin/env"], {}, cards=["GPU-33", "GPU-11"]), 60).decode()
    assert set(seen.splitlines()) >= {
        "CUDA_VISIBLE_DEVICES=3,1",
        "TORCHREPRO_GPU_CARD=3,1",
        "CUDA_DEVICE_ORDER=PCI_BUS_ID",
    }


@pytest.mark.parametrize(
    ("chosen", "listed"), [("2", None), ("13", None), ("31", "1,0"), ("302", "2,0,1")]
)
def test_a_container_numbers_its_own_cards_from_zero(program, chosen, listed):
    program("nvidia-smi", four_cards())
    env = card_requests.for_engine(DOCKER, [f"GPU-{n}{n}" for n in chosen])["environment"]
    assert env.get("CUDA_VISIBLE_DEVICES") == env.get("TORCHREPRO_GPU_CARD") == listed
    assert (env["CUDA_DEVICE_ORDER"], env["NCCL_CUMEM_HOST_ENABLE"]) == ("PCI_BUS_ID", "0")


def test_podman_is_asked_by_cdi_name_or_refused(monkeypatch):
    (request,) = card_requests.for_engine(PODMAN, ["GPU-00"])["device_requests"]
    assert (request["Driver"], request["DeviceIDs"]) == ("cdi", ["nvidia.com/gpu=GPU-00"])
    with pytest.raises(UnavailableError, match=r"Podman 4\.9\.3 drops"):
        card_requests.for_engine(PODMAN | {"ServerVersion": "4.9.3"}, ["GPU-00"])
    monkeypatch.setenv("TORCHREPRO_CARD_METHOD", "request")
    with pytest.raises(UnavailableError, match="ignores a device request"):
        card_requests.for_engine(PODMAN, ["GPU-00"])


def test_a_method_can_be_forced(monkeypatch):
    for name, method in card_requests.METHODS.items():
        monkeypatch.setenv("TORCHREPRO_CARD_METHOD", name)
        assert card_requests.chosen_method(REGISTERED, ["GPU-00"]) == method
    monkeypatch.setenv("TORCHREPRO_CARD_METHOD", "runtime")
    with pytest.raises(UnavailableError, match="nvidia-ctk runtime configure"):
        card_requests.chosen_method(DOCKER, ["GPU-00"])
    monkeypatch.setenv("TORCHREPRO_CARD_METHOD", "gpus")
    with pytest.raises(UsageError, match="cdi, runtime, request"):
        card_requests.forced_method()


@pytest.mark.parametrize(
    ("driver", "said"),
    [("520.61.05", "up to 2.0.1;"), ("570.86.15", "up to 2.10.0;"), ("999.1", "every torch")],
)
def test_doctor_names_the_newest_torch_that_the_driver_allows(program, driver, said):
    program("nvidia-smi", four_cards(driver))
    assert said in gpu_host.check_driver()


def test_doctor_gives_the_command_for_each_missing_step(program):
    with pytest.raises(UnavailableError, match="install nvidia-container-toolkit`"):
        gpu_host.check_toolkit()
    with pytest.raises(UnavailableError, match="sudo systemctl restart docker"):
        gpu_host.check_registration(DOCKER)
    with pytest.raises(UnavailableError, match="systemctl --user restart docker"):
        gpu_host.check_registration(DOCKER | {"SecurityOptions": ["name=rootless"]})
    with pytest.raises(UnavailableError, match="nvidia-ctk cdi generate"):
        gpu_host.check_registration(PODMAN)

    program("nvidia-ctk", "nvidia.com/gpu=all")
    assert gpu_host.check_toolkit()
    assert "CDI spec" in gpu_host.check_registration(PODMAN)
    assert "nvidia runtime" in gpu_host.check_registration(REGISTERED)


def test_an_image_never_runs_on_the_local_runner(store):
    with pytest.raises(UsageError, match="only in a container"):
        choose_runner("local", store, trusted=True, image="mine")
    with pytest.raises(UsageError, match="only in a container"):
        LocalRunner().run(Job(["true"], {}, image="mine"), 60)
