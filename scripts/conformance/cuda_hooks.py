"""For each method of torch's CUDAHooks, print its answer if it is a plain question, or its name.

It runs on a stack that has torch's CUDA library, with no card. It needs binutils' nm.
"""

import ctypes
import os
import re
import subprocess
from functools import lru_cache
from typing import Any, Dict

import torch

QUESTION = re.compile(r"(has|is|compiledWith|supports)\w+|getNumGPUs|deviceCount|versionCuDNN")
POINTER = ctypes.sizeof(ctypes.c_void_p)


class Place(ctypes.Structure):
    _fields_ = [("file", ctypes.c_char_p), ("base", ctypes.c_size_t), ("_", ctypes.c_size_t * 2)]


@lru_cache(None)
def functions_of(file: bytes) -> Dict[int, str]:
    listed = subprocess.check_output(["nm", "--defined-only", file]).decode().splitlines()
    rows = (line.split() for line in listed if "Hooks" in line)
    return {int(row[0], 16): row[2] for row in rows if row[1] in "tTW"}


def symbol_at(address: int) -> str:
    place = Place()
    if ctypes.CDLL(None).dladdr(ctypes.c_size_t(address), ctypes.byref(place)):
        return functions_of(place.file).get(address - place.base, "")
    return ""


def answer(function: int, hooks: int, kind: Any) -> str:
    """In a fork, since some questions throw or warn where there is no card."""
    reading, writing = os.pipe()
    if os.fork() == 0:
        os.dup2(writing, 2)
        number = ctypes.CFUNCTYPE(kind, ctypes.c_size_t)(function)(hooks)
        os.write(writing, str(number).encode())
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        said = pipe.read()
    return said if said.isdigit() else ""


folder = os.path.join(os.path.dirname(torch.__file__), "lib")
cpu = next(each for each in ("libtorch_cpu.so", "libcaffe2.so") if each in os.listdir(folder))
get_hooks = ctypes.CDLL(os.path.join(folder, cpu))["_ZN2at6detail12getCUDAHooksEv"]
get_hooks.restype = ctypes.c_size_t
hooks = get_hooks()
slot = ctypes.c_size_t.from_address(hooks).value
while symbol_at(ctypes.c_size_t.from_address(slot).value):
    function = ctypes.c_size_t.from_address(slot).value
    shown = subprocess.check_output(["c++filt", symbol_at(function)]).decode()
    name, arguments = re.findall(r"(~?\w+)(?:\[.*\])?\((.*)\)", shown)[0]
    if name.startswith("~"):
        print(0)  # there is nothing to destroy
    elif QUESTION.fullmatch(name) and not arguments:
        kind = ctypes.c_long if name == "versionCuDNN" else ctypes.c_int8
        print(answer(function, hooks, kind) or name)
    else:
        print(name)
    slot += POINTER
