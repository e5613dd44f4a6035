"""Stub libraries, as this machine's loader takes them."""

import os
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from torchrepro.gpus.modes import GpuRequest, cardless_plan, layer_folder
from torchrepro.processes import runs_natively
from torchrepro.stacks.lean import code
from torchrepro.stacks.lean.library import Export, shared_library
from torchrepro.stacks.lean.linkage import Linkage, linkage_of

pytestmark = pytest.mark.skipif(not runs_natively(), reason="stubs are for x86-64 Linux")

SONAME = "libcublas.so.12"
EXPORTS = [
    Export("cublasCreate_v2", SONAME, code.refusal("cublasCreate_v2")),
    Export("cublasGetStatusString", "", code.returning_address(b"unknown to a stub")),
    Export("cublasLtGetVersion", "OTHER", code.returning(120804)),
    Export("cublasGetProperty", SONAME, code.storing_one_of("cublasGetProperty", (12, 8, 4))),
    Export("cublas_version", "", code.storing(7)),
    Export("cublas_variable", "OTHER", None),
]
LIBRARY = shared_library(SONAME, EXPORTS)


@pytest.fixture
def call(tmp_path):
    """Runs code with the stub as `stub`, and gives the process and the logged events."""
    (tmp_path / SONAME).write_bytes(LIBRARY)
    log = tmp_path / "events"

    def run(text, **env):
        start = f"from ctypes import *\nimport os\nstub = CDLL('./{SONAME}')\nn = c_long()\n"
        done = subprocess.run(
            [sys.executable, "-S", "-c", start + text],
            cwd=tmp_path,
            env={k: v for k, v in ({"TORCHREPRO_GPU_EVENTS": str(log)} | env).items() if v},
            capture_output=True,
            text=True,
        )
        lines = log.read_text().splitlines() if log.exists() else []
        return done, [tuple(line.split()[:2]) for line in lines]

    return run


def test_a_call_fails_and_is_logged_with_no_gpu_layer(call):
    done, events = call(
        "os.environ.clear()\n"
        "stub.cublasGetStatusString.restype = c_char_p\n"
        "before = os.listdir('/proc/self/fd')\n"
        "print(stub.cublasCreate_v2(), stub.cublasGetStatusString(1))\n"
        "assert os.listdir('/proc/self/fd') == before"
    )
    assert (done.stdout, done.stderr) == ("999 b'unknown to a stub'\n", "")
    assert events == [("unsupported", "cublasCreate_v2")]


def test_with_no_log_it_says_so_on_stderr(call):
    done, _ = call(
        "print(stub.cublasCreate_v2(), stub.cublasCreate_v2())", TORCHREPRO_GPU_EVENTS=""
    )
    assert (done.stdout, done.stderr.count("--full-stack")) == ("999 999\n", 2)


def test_a_call_that_cannot_be_logged_ends_the_process(call):
    done, _ = call("print(stub.cublasCreate_v2())", TORCHREPRO_GPU_EVENTS="no/such/folder")
    assert (done.returncode, done.stdout) == (125, "")


def test_versions_are_answered(call):
    done, events = call(
        "print(stub.cublasLtGetVersion(), stub.cublas_version(byref(n)), n.value)\n"
        "print([(stub.cublasGetProperty(part, byref(n)), n.value) for part in range(4)])\n"
        "print(c_int.in_dll(stub, 'cublas_variable').value)"
    )
    assert done.stdout == "120804 0 7\n[(0, 12), (0, 8), (0, 4), (999, 4)]\n0\n"
    assert events == [("unsupported", "cublasGetProperty")]


def test_symbols_have_their_versions(call):
    done, _ = call(
        "find = lambda *what: bool(CDLL(None).dlvsym(c_void_p(stub._handle), *what))\n"
        f"for version in (b'{SONAME}', b'OTHER'):\n"
        "    print(find(b'cublasCreate_v2', version), find(b'cublasLtGetVersion', version))"
    )
    assert done.stdout == "True False\nFalse True\n"


def test_the_virtual_layers_stand_ins_take_a_stubs_place(call):
    env = cardless_plan(GpuRequest(1)).environment(layer_folder() / "virtual")
    done, events = call("print(stub.cublasCreate_v2(byref(n)), n.value != 0)", **env)
    assert (done.stdout, events) == ("0 True\n", [])


def test_the_reader_agrees_with_pyelftools():
    path = layer_folder() / "virtual/libcuda.so"
    with path.open("rb") as file:
        library = ELFFile(file)
        symbols = list(library.get_section_by_name(".dynsym").iter_symbols())
        tags = library.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        needed = tuple(tag.needed for tag in tags)
    found = linkage_of(path, ("cu", "mmap"))
    assert found.needed == needed
    assert found.exports == tuple(each.name for each in symbols if each.name.startswith("cu"))
    assert found.imports == (("mmap", False, "GLIBC_2.2.5", "libc.so.6"),)


@given(st.integers(0, len(LIBRARY)), st.binary(max_size=16), st.booleans())
def test_the_reader_takes_any_bytes(tmp_path_factory, at, noise, cut):
    path = tmp_path_factory.getbasetemp() / f"damaged-{os.getpid()}.so"
    path.write_bytes(LIBRARY[:at] + noise + (b"" if cut else LIBRARY[at + len(noise) :]))
    assert isinstance(linkage_of(path, ("cu",)), Linkage)
