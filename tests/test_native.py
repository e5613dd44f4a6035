"""The C under the sanitizers, and against libraries that stand for those that cannot be had."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from torchrepro.native import GPU_LAYER

DRIVERS = Path(__file__).parent / "native"
pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="the sanitizers come with gcc")


def run(folder, sanitizer, sources, *args, defines=()):
    program = folder / "program"
    flags = ["-std=gnu11", "-D_GNU_SOURCE", "-g", "-O1", "-Wall", "-Wextra", "-Werror", *defines]
    flags += [f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all", f"-I{GPU_LAYER.folder}"]
    subprocess.run(["gcc", *flags, *sources, "-o", program, "-ldl", "-lpthread"], check=True)
    env = {
        "TORCHREPRO_GPU_COUNT": "2",
        "TORCHREPRO_GPU_EVENTS": str(folder / "events"),
        "ASAN_OPTIONS": "detect_leaks=0",  # thunks are reached only from machine code
    }
    # The sanitizers' fixed memory maps clash with the address randomisation of new kernels.
    command = [shutil.which("setarch"), "-R", program, *args]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_elf_reader_on_truncated_and_corrupt_files(tmp_path):
    sources = [DRIVERS / "read_elf.c", GPU_LAYER.folder / "shared/elf_symbols.c"]
    library = GPU_LAYER.built_folder / "virtual/libnvidia-ml.so"
    placeholders = (GPU_LAYER.folder / "nvml/names.c").read_text().count("PLACEHOLDER")
    assert int(run(tmp_path, "address,undefined", sources, library)) == placeholders


@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
def test_virtual_devices_under_contention(tmp_path, sanitizer):
    sources = [
        DRIVERS / "use_devices.c",
        *GPU_LAYER.folder.glob("shared/*.c"),
        *GPU_LAYER.folder.glob("virtual/*.c"),
    ]
    # ThreadSanitizer keeps nearly all of the address space for itself.
    within_its_map = ["-DFIRST_ADDRESS=0x1000000000UL", "-DRANGE_SIZE=0x100000000UL"]
    defines = within_its_map if sanitizer == "thread" else []
    assert run(tmp_path, sanitizer, sources, defines=defines) == "done\n"
    assert "readback" in (tmp_path / "events").read_text()


def library_from(source, path, *flags):
    subprocess.run(["gcc", "-shared", "-fPIC", *flags, DRIVERS / source, "-o", path], check=True)
    return path


def python_under(layer, *args, **env):
    env["LD_PRELOAD"] = Path(layer).name
    env["LD_LIBRARY_PATH"] = str((GPU_LAYER.built_folder / layer).parent)
    done = subprocess.run(
        [sys.executable, *args], env=env, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")  # events would go to stderr
    return done.stdout


def with_old_vendors(folder, cudnn):
    library = library_from("old_vendors.c", folder / "libold.so", f"-DCUDNN_VERSION={cudnn}")
    driver = DRIVERS / "use_old_vendors.py"
    return json.loads(python_under("virtual/libcuda.so", driver, library, TORCHREPRO_GPU_COUNT="3"))


def test_nccl_1_moves_every_type_without_groups(tmp_path):
    expected = {
        "ncclReduce": [[6, 9, 12], [0, 0, 0], [0, 0, 0]],
        "ncclAllReduce": [[6, 9, 12]] * 3,
        "ncclReduceScatter": [[6], [9], [12]],
        "ncclAllGather": [[1, 2, 3]] * 3,
        "ncclBcast": [[2, 3, 4]] * 3,
    }
    assert with_old_vendors(tmp_path, 7005)["collectives"] == [expected] * 7


@pytest.mark.parametrize(
    ("cudnn", "matrix", "bias"), [(7005, [20, 1, 1], [4, 1, 1]), (7102, [1, 4, 5], [1, 4, 1])]
)
def test_rnn_weights_have_the_shape_of_the_loaded_cudnn(tmp_path, cudnn, matrix, bias):
    seen = with_old_vendors(tmp_path, cudnn)
    assert seen["matrices"] == [[matrix, 0], [matrix, 20]]
    assert seen["biases"] == [[bias, 108], [bias, 112]]


@pytest.mark.parametrize(
    ("card", "chosen", "count"),
    [("0", None, 4), ("3", None, 4), ("GPU-1f", None, 4), ("0", "0", 1), ("3", "1,2", 2)],
)
def test_split_keeps_the_card_apart_from_the_logical_devices(tmp_path, card, chosen, count):
    runtime = library_from("one_card_runtime.c", tmp_path / "libcudart.so.13")
    text = f"""
import ctypes, os
ctypes.CDLL({str(runtime)!r})
if {chosen!r}:
    os.environ["CUDA_VISIBLE_DEVICES"] = {chosen!r}
process, count = ctypes.CDLL(None), ctypes.c_int()
process.cudaGetDeviceCount(ctypes.byref(count))
process.getenv.restype = ctypes.c_char_p
print(count.value, process.getenv(b"CUDA_VISIBLE_DEVICES").decode())
"""
    env = {"CUDA_VISIBLE_DEVICES": card, "TORCHREPRO_GPU_CARD": card, "TORCHREPRO_GPU_COUNT": "4"}
    seen = python_under("split/libsplit.so", "-c", text, **env)
    assert seen.split() == [card, str(count), chosen or card]
