"""The C under AddressSanitizer and ThreadSanitizer."""

import shutil
import subprocess
from pathlib import Path

import pytest

from torchrepro.gpus.build import NATIVE, built_folder

DRIVERS = Path(__file__).parent / "native"
pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="the sanitizers come with gcc")


def run(folder, sanitizer, sources, *args, defines=()):
    program = folder / "program"
    flags = ["-std=gnu11", "-D_GNU_SOURCE", "-g", "-O1", "-Wall", "-Wextra", "-Werror", *defines]
    flags += [f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all", f"-I{NATIVE}"]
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
    sources = [DRIVERS / "read_elf.c", NATIVE / "shared/elf_symbols.c"]
    library = built_folder() / "virtual/libnvidia-ml.so"
    placeholders = (NATIVE / "nvml/names.c").read_text().count("PLACEHOLDER")
    assert int(run(tmp_path, "address,undefined", sources, library)) == placeholders


@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
def test_virtual_devices_under_contention(tmp_path, sanitizer):
    sources = [DRIVERS / "use_devices.c", *NATIVE.glob("shared/*.c"), *NATIVE.glob("virtual/*.c")]
    # ThreadSanitizer keeps nearly all of the address space for itself.
    within_its_map = ["-DFIRST_ADDRESS=0x1000000000UL", "-DRANGE_SIZE=0x100000000UL"]
    defines = within_its_map if sanitizer == "thread" else []
    assert run(tmp_path, sanitizer, sources, defines=defines) == "done\n"
    assert "readback" in (tmp_path / "events").read_text()
