"""What a probe finds when it looks for a compiler, the driver's library or a compile cache."""

import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from torchrepro.evidence.records import RunnerName, Toolchain
from torchrepro.gpus.modes import layer_folder
from torchrepro.probing.probe import Probe
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.source.compiling import COMPILER, need_for
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.toolchain import locked_toolchain
from torchrepro.verdicts.compile_failures import BUILD_PROGRAMS

_ABSENT = """\
#!/bin/sh
name=${0##*/}
note='{"note": "missing", "what": "program", "name": "'"$name"'"}'
echo "$note" >> "${TORCHREPRO_NOTES:-/dev/null}"
echo "$name: not found" >&2
exit 127
"""


def usual_toolchain(stack: Stack) -> Toolchain:
    if stack.compiler:
        return Toolchain(origin="image", compiler=stack.compiler)
    return locked_toolchain()


def toolchain_for(reproducer: Reproducer, stack: Stack, runner: RunnerName) -> Toolchain | None:
    if stack.compiler:
        return usual_toolchain(stack)
    if runner == "local" and (named := reproducer.env.get("CXX") or reproducer.env.get("CC")):
        return Toolchain(origin="machine", compiler=Path(named).name)
    return locked_toolchain() if COMPILER in reproducer.inferred else None


def with_our_toolchain(probe: Probe) -> Probe:
    """For a script whose text did not show the need."""
    inferred = {**probe.reproducer.inferred, **need_for("code that the script calls")}
    reproducer = replace(probe.reproducer, inferred=inferred)
    return replace(probe, reproducer=reproducer, toolchain=locked_toolchain())


def compile_settings(scratch: Path, *, in_an_image: bool) -> dict[str, str]:
    """The caches follow HOME and TMPDIR, but for old inductors' and those that an image moves."""
    settings = {
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "torchinductor_probe"),
        # By default there is a job for each of the host's cores, whatever the probe's limits are.
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "MAX_JOBS": "2",
    }
    if in_an_image:
        settings["TRITON_CACHE_DIR"] = str(scratch / ".triton/cache")
        settings["TORCH_EXTENSIONS_DIR"] = str(scratch / ".cache/torch_extensions")
    return settings


def hide_compilers(folder: Path) -> None:
    """For the head of PATH: the machine's compilers are in no key, so they must not be used."""
    _write_program(folder / "absent", _ABSENT)
    for name in BUILD_PROGRAMS:
        (folder / name).symlink_to("absent")


def offer_driver(folder: Path, inside: Path) -> None:
    """A libcuda for Triton to link against. What it builds then loads the driver in use."""
    # Triton 2.1 reads no variable, and asks ldconfig.
    listing = shlex.quote(f"libcuda.so (libc6,x86-64) => {inside}/libcuda.so")
    passed_on = '[ "$*" = -p ] || exec /sbin/ldconfig "$@"'
    others = "/sbin/ldconfig -p | grep -v 'libcuda\\.so'"
    _write_program(folder / "ldconfig", f"#!/bin/sh\n{passed_on}\n{others}\necho {listing}\n")
    for name in ("libcuda.so", "libcuda.so.1"):
        shutil.copyfile(layer_folder() / "link/libcuda.so", folder / name)


def _write_program(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(0o755)
