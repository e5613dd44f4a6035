"""Locks: the exact packages of a stack by name, version, build and sha256, with no registry."""

import tomllib
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict

from torchrepro.resources import LOCKS


class Pinned(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Wheel(Pinned):
    name: str
    version: str
    build: str  # the rest of the file name: cp37-cp37m-manylinux1_x86_64
    sha256: str
    size: int  # unpacked where that is known, else an estimate

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}"


class CondaPackage(Pinned):
    name: str
    version: str
    build: str
    subdir: str
    format: str  # conda or tar.bz2
    sha256: str
    size: int  # of the archive


class Apex(Pinned):
    """A third party's wheel whose Python files equal NVIDIA/apex at `commit`."""

    name: str
    commit: str
    date: str
    since_torch: str
    python: str
    wheel: Wheel


@cache
def read_lock(name: str) -> dict[str, Any]:
    return tomllib.loads((LOCKS / f"{name}.toml").read_text(encoding="utf-8"))


def torch_lock_name(version: str, other_python: str | None = None) -> str:
    return f"torch-{version}-python-{other_python}" if other_python else f"torch-{version}"


def torch_lock(version: str, other_python: str | None = None) -> list[Wheel]:
    return [Wheel(**entry) for entry in read_lock(torch_lock_name(version, other_python))["wheels"]]


@cache
def conda_lock(name: str) -> list[CondaPackage]:
    return [CondaPackage(**entry) for entry in read_lock(name)["packages"]]


def python_lock(series: str) -> list[CondaPackage]:
    return conda_lock(f"python-{series}")


@cache
def apex_locks() -> list[Apex]:
    return [Apex(**entry) for entry in read_lock("apex")["apex"]]
