"""The virtual GPU layer under real wheels."""

import json
import re
import shutil
import subprocess

import pytest
from conftest import ROOT

from torchrepro.gpus.modes import layer_folder

CONFORMANCE = ROOT / "scripts/conformance/conformance.py"


def on_gpus(cli, text, *args, count=2):
    return cli.probe("import torch\n" + text, f"--gpus={count}", "--gpu=virtual", *args)


@pytest.mark.parametrize(
    "torch",
    [
        "1.4.0",  # static cuDNN, cuBLAS and NCCL, exported
        "1.12.0",  # all local, and a static runtime that is called during import
        "2.11.0",  # shared libraries from NVIDIA's own wheels
    ],
)
def test_every_conformance_cell_passes(cli, torch):
    result = cli.json(
        "run", CONFORMANCE, f"--torch={torch}", "--gpus=2", "--gpu=virtual", "--runner=local"
    )

    cells = {name: cell for name, cell in result["facts"].items() if isinstance(cell, dict)}
    published = json.loads((ROOT / "scripts/conformance/results.json").read_text())[torch]["cells"]
    assert cells.keys() == published.keys()
    assert {name: cell for name, cell in cells.items() if cell["status"] == "fail"} == {}


@pytest.mark.parametrize("count", [1, 8])
def test_one_to_eight_devices(cli, count):
    text = f"""
assert torch.cuda.device_count() == {count}
copies = torch.cuda.comm.broadcast(torch.arange(5.0).cuda(), range({count}))
assert [copy.tolist() for copy in copies] == [[0, 1, 2, 3, 4]] * {count}
"""
    assert on_gpus(cli, text, count=count)["verdict"] == "absent"


def test_a_script_can_narrow_the_visible_devices(cli):
    text = "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '1,3'\nprint(torch.cuda.device_count())"
    assert on_gpus(cli, text, "--match=^2$", count=4)["verdict"] == "reproduced"


def test_rnn_weights_lie_where_a_real_card_puts_them(cli):
    text = "print([w.storage_offset() for w in torch.nn.LSTM(64, 64, 2).cuda()._flat_weights])"
    on_gpus(cli, text)
    assert json.loads(cli.observation()["output"]) == [
        0,
        16384,
        65536,
        65792,
        32768,
        49152,
        66048,
        66304,
    ]


@pytest.mark.parametrize(("order", "sign"), [("descending", "-"), ("ascending", "")])
def test_address_order_can_be_chosen(cli, order, sign):
    text = "a, b = (torch.empty(1 << 22).cuda() for _ in 'ab')\nprint(b.data_ptr() - a.data_ptr())"
    on_gpus(cli, text, f"--address-order={order}")
    assert cli.observation()["output"] == f"{sign}{1 << 24}\n"


def test_a_memory_size_gives_torchs_own_error(cli):
    text, match = (
        "torch.empty(100 << 20, dtype=torch.uint8, device='cuda')",
        "--match=CUDA out of memory",
    )
    assert on_gpus(cli, text, match, "--gpu-memory=64MiB")["verdict"] == "reproduced"
    assert on_gpus(cli, text, match, "--gpu-memory=128MiB")["verdict"] == "absent"


def test_bytes_copied_in_after_a_kernel_can_be_read_back(cli):
    text = "torch.ones(3).cuda().sum()\nassert torch.ones(3).cuda(0).cuda(1).tolist() == [1] * 3"
    assert on_gpus(cli, text)["verdict"] == "absent"


def test_unknown_bytes_stay_unknown_on_another_device(cli):
    result = on_gpus(cli, "(torch.ones(3).cuda(0) + 1).cuda(1).tolist()")
    assert "read back after a skipped kernel" in result["reason"]


def test_a_call_with_no_stand_in_is_inconclusive_even_when_caught(cli):
    text = "try:\n    torch.ones(4, 2).cuda().fft(1)\nexcept RuntimeError:\n    pass"
    result = on_gpus(cli, text, "--ignore-values")
    assert result["verdict"] == "inconclusive"
    assert "no stand-in for cufft" in result["reason"]


@pytest.mark.parametrize("prelude", ["", "import faulthandler; faulthandler.enable()"])
def test_a_crash_inside_the_layer_is_not_the_bug(cli, prelude):
    text = f"""{prelude}
import ctypes, glob, os
runtime = glob.glob(os.path.dirname(torch.__file__) + "/lib/libcudart*")[0]
ctypes.CDLL(runtime).cudaGetDeviceCount(None)
"""
    result = on_gpus(cli, text, "--match=Segmentation fault")
    assert (result["verdict"], result["reason"]) == (
        "inconclusive",
        "the GPU layer crashed: Segmentation fault",
    )


def test_a_crash_outside_the_layer_is(cli):
    text = "torch.ones(1).cuda()\nimport ctypes\nctypes.string_at(0)"
    assert on_gpus(cli, text, "--match=Segmentation fault")["verdict"] == "reproduced"


@pytest.mark.skipif(not shutil.which("objdump"), reason="needs objdump, from binutils")
def test_the_libraries_need_no_glibc_after_2_17():
    dump = subprocess.check_output(["objdump", "-T", *layer_folder().glob("*/*.so")], text=True)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", dump))) <= 17
