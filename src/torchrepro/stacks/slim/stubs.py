"""Stubs in place of torch's own CUDA libraries.

torch's CPU code reaches those through the names that it imports, and through one object, its
CUDAHooks. The stubs answer the plain questions to that object as the real library does with no
card. Anything else asks for the real library, and ends the process.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchrepro.stacks.lean import code
from torchrepro.stacks.lean.library import Export, shared_library
from torchrepro.stacks.lean.linkage import Import, libraries_in, linkage_of
from torchrepro.stacks.members.layout import is_for_cuda

_GET_HOOKS = "_ZN2at6detail12getCUDAHooksEv"
_PLAIN_TYPE_INFO = "_ZTVN10__cxxabiv117__class_type_infoE"
_HOOKS, _SCRATCH, _UNKNOWN_METHOD = "torchrepro_hooks", "torchrepro_scratch", "torchrepro_method"
_EMPTY_CLASS, _DESTRUCTOR, _WAS_BUILT = "torchrepro_class", "torchrepro_destroy", "torchrepro_built"
MAIN_LIBRARY = re.compile(r"lib(torch_cuda(_cpp)?|caffe2_gpu)\.so")
_LOADED_WITH_IT = re.compile(
    r"torch/lib/lib((torch_cpu|caffe2|c10_cuda)\.so|(cudart|nvToolsExt).*)"
)
# Names of Python and of the C++ runtime, which are not in the stack's own files.
_FROM_ELSEWHERE = re.compile(
    r"_?Py|__[a-z]|_Unwind|_Z[nd][wal]|_Z(T[ISVT])?N?K?(S[a-z]|10__cxxabiv1|9__gnu_cxx)|_ZTIP?K?[a-z]$"
)
# `import torch` calls these, to store callbacks and defaults that only NCCL and NVSHMEM would use.
_CALLED_ON_IMPORT = re.compile(r"get_gil_checker|get_cpp_trace_dumper|shmem_ops|BindingsNccl")
_BUILT_ON_IMPORT = re.compile(r"NCCL7?OptionsC[12]")
_METHODS = 128  # more than any of torch's classes has
_SCRATCH_SIZE = 4096


def write_cuda_stubs(site: Path, hooks: Sequence[int | str]) -> None:
    """After the stubs of NVIDIA's libraries, since it takes up all that is still undefined."""
    paths = [path for package in ("torch", "nvidia") for path in libraries_in(site / package)]
    linked = {path: linkage_of(path, ("",)) for path in paths}
    defined = {name for linkage in linked.values() for name in linkage.exports}
    absent = {
        soname
        for linkage in linked.values()
        for soname in linkage.needed
        if is_for_cuda(f"torch/lib/{soname}") and all(path.name != soname for path in paths)
    }
    main = min(filter(MAIN_LIBRARY.fullmatch, absent))
    imports: dict[str, dict[str, Import]] = {soname: {} for soname in absent}
    own = [linked[path] for path in paths if path.is_relative_to(site / "torch")]
    for each in sorted({each for linkage in own for each in linkage.imports}):
        if each.library in absent:
            imports[each.library][each.name] = each
        elif not (each.version or each.name in defined or _FROM_ELSEWHERE.match(each.name)):
            imports[main][each.name] = each
    # The real library brings these along, and the CPU's must be set up ahead of the stub.
    along = [path.name for path in paths if _LOADED_WITH_IT.fullmatch(str(path.relative_to(site)))]
    for soname, wanted in imports.items():
        more = (hooks, along) if soname == main else ((), ())
        library = _library(soname, [*wanted.values()], *more)
        (site / "torch/lib" / soname).write_bytes(library)


def _library(
    soname: str, wanted: Sequence[Import], hooks: Sequence[int | str], along: Sequence[str]
) -> bytes:
    exports = [*map(_export_for, wanted), *_hook_exports(hooks)]
    exports += [
        Export(_SCRATCH, "", None, _SCRATCH_SIZE),
        Export(_EMPTY_CLASS, "", None, 8 * _METHODS),
        Export(_WAS_BUILT, "", None),
        Export(_DESTRUCTOR, "", code.returning(0)),
        Export(_UNKNOWN_METHOD, "", code.asking_for("cuda", "a method of one of its classes")),
    ]
    start = [step for each in wanted for step in _filling(each.name)]
    start += code.filling_table(_EMPTY_CLASS, [_DESTRUCTOR] * 2 + [_UNKNOWN_METHOD] * 16, first=2)
    if hooks:
        start += code.filling_table(_HOOKS, [f"{_HOOKS}_{slot}" for slot in range(len(hooks))])
        start += code.swapping_methods(_GET_HOOKS, _HOOKS)
    return shared_library(
        soname,
        exports,
        start=start,
        imports=[_GET_HOOKS, _PLAIN_TYPE_INFO] if hooks else [],
        needed=along,
    )


def _export_for(wanted: Import) -> Export:
    if wanted.is_data or wanted.name.startswith(("_ZTI", "_ZTV")):
        return Export(wanted.name, wanted.version, None, 8 * _METHODS)
    if _BUILT_ON_IMPORT.search(wanted.name):
        return Export(
            wanted.name,
            wanted.version,
            code.constructing_once(_EMPTY_CLASS, _WAS_BUILT, _UNKNOWN_METHOD),
        )
    if _CALLED_ON_IMPORT.search(wanted.name):
        return Export(wanted.name, wanted.version, code.returning_address(_SCRATCH))
    return Export(wanted.name, wanted.version, code.asking_for("cuda", wanted.name))


def _filling(name: str) -> code.Code:
    """pybind11 reads the names of types on import, and C++ calls through a table unasked."""
    if name.startswith("_ZTI"):
        return code.filling_type_info(name, _PLAIN_TYPE_INFO)
    if name.startswith("_ZTV"):
        return code.filling_table(name, [_UNKNOWN_METHOD] * _METHODS)
    return []


def _hook_exports(hooks: Sequence[int | str]) -> Iterator[Export]:
    yield Export(_HOOKS, "", None, 8 * len(hooks) + 8)
    for slot, hook in enumerate(hooks):
        body = code.returning(hook) if isinstance(hook, int) else code.asking_for("cuda", hook)
        yield Export(f"{_HOOKS}_{slot}", "", body)
