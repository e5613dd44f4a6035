"""Puts a stub wherever torch's libraries will look for one of those that were left out."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.version import Version

from torchrepro.stacks.lean import code
from torchrepro.stacks.lean.families import PREFIXES, family_of_library, family_of_wheel
from torchrepro.stacks.lean.library import Export, shared_library
from torchrepro.stacks.lean.linkage import Import, Linkage, libraries_in, linkage_of
from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.parts import part_of_wheel

_GIVES_TEXT = re.compile(r"(ErrorString|ErrorName|GetStatus\w+|GetLastError)$")
# torch also asks for the name of an error that it expects and then passes over.
_NO_NAME = code.returning_address(b"unknown to a stub")
_OPENED_WITH_CUDNN_8 = (
    "libcudnn_cnn_infer.so.8"  # torch warns if it cannot, and calls nothing in it
)


def write_stubs(site: Path, wheels: Sequence[Wheel], left_out: Sequence[Wheel]) -> None:
    """`wheels` are those of the full stack."""
    releases = {
        family_of_wheel(wheel.name) or re.sub(r"-cu\d+$", "", wheel.name): wheel.version
        for wheel in wheels
        if wheel.name.startswith("nvidia-")
    }
    stubbed = {family_of_wheel(each.name) or part_of_wheel(each.name) for each in left_out} - {None}
    paths = [path for package in ("torch", "nvidia") for path in libraries_in(site / package)]
    linked = {path: linkage_of(path, PREFIXES) for path in paths}
    places = {
        soname: _place_of(soname, site, linked)
        for linkage in linked.values()
        for soname in linkage.needed
        if family_of_library(soname) in stubbed
    }
    defined = {name for linkage in linked.values() for name in linkage.exports}
    imports = {each for linkage in linked.values() for each in linkage.imports}
    answers = _answers(releases)
    exports: dict[str, dict[str, Export]] = {soname: {} for soname in places}
    for each in sorted(imports):  # so that a name with a version replaces the same one without
        if (each.version or each.name not in defined) and (home := _home_of(each, [*places])):
            usual = _NO_NAME if _GIVES_TEXT.search(each.name) else code.refusal(each.name)
            if family_of_library(home) == "nvrtc":
                usual = code.asking_for("nvrtc", each.name)
            body = None if each.is_data else answers.get(each.name, usual)
            exports[home][each.name] = Export(each.name, each.version, body)
    if "libcudnn.so.8" in places:
        places[_OPENED_WITH_CUDNN_8], exports[_OPENED_WITH_CUDNN_8] = places["libcudnn.so.8"], {}
    for soname, folder in places.items():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / soname).write_bytes(shared_library(soname, [*exports[soname].values()]))


def _place_of(soname: str, site: Path, linked: Mapping[Path, Linkage]) -> Path:
    """Where its wheel would put it, which torch's search path names. The layouts vary."""
    folders = [
        Path(entry.replace("$ORIGIN", str(path.parent))).resolve()
        for path, linkage in linked.items()
        if soname in linkage.needed
        for entry in linkage.search_path
    ]
    for name in (f"(cuda_)?{family_of_library(soname)}", r"cu\d+"):
        for folder in folders:
            if folder.is_relative_to(site) and re.fullmatch(name, folder.parent.name):
                return folder
    return site / "torch/lib"


def _home_of(wanted: Import, sonames: Sequence[str]) -> str | None:
    if wanted.library:
        return wanted.library if wanted.library in sonames else None
    stems = {re.split(r"[._]", soname.removeprefix("lib"))[0]: soname for soname in sonames}
    fitting = [stem for stem in stems if wanted.name.startswith(stem)]
    return stems[max(fitting, key=len)] if fitting else None


def _answers(releases: Mapping[str, str]) -> dict[str, code.Code]:
    """torch asks for versions with no card too. They are those of the wheels in the lock."""

    def parts(family: str) -> tuple[int, ...]:
        return (*Version(releases.get(family, "0")).release, 0, 0)[:3]

    def number(family: str, major_weight: int = 10000) -> int:
        major, minor, patch = parts(family)
        return major * major_weight + minor * 100 + patch

    major, minor, _ = parts("nvidia-cuda-runtime")
    runtime = code.returning(major * 1000 + minor * 10)
    cudnn = number("cudnn", 10000 if parts("cudnn")[0] >= 9 else 1000)
    return {
        "cudnnGetVersion": code.returning(cudnn),
        "cublasLtGetVersion": code.returning(number("cublas")),
        "ncclGetVersion": code.storing(number("nccl")),
        "cudnnGetCudartVersion": runtime,
        "cublasLtGetCudartVersion": runtime,
    } | {
        f"{family}GetProperty": code.storing_one_of(f"{family}GetProperty", parts(family))
        for family in ("cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse")
    }
